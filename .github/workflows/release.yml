# Publishes a version when its tag is pushed. See docs/install.md.
name: release
on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]
permissions:
  contents: read
env:
  REGISTRY: ${{ vars.REGISTRY }}
  DEBEMAIL: ${{ vars.DEBEMAIL }}

jobs:
  check:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - name: The tag is the version of the programs and of the chart
        run: |
          grep -Fx "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
          grep -Fx "version: ${GITHUB_REF_NAME#v}" charts/switchyard/Chart.yaml
          grep -Fx "appVersion: ${GITHUB_REF_NAME#v}" charts/switchyard/Chart.yaml
      - name: The repository has its settings
        env:
          REGISTRY_USER: ${{ secrets.REGISTRY_USER }}
          REGISTRY_TOKEN: ${{ secrets.REGISTRY_TOKEN }}
        run: |
          : "${REGISTRY:?set the variable to a host and a namespace}" "${DEBEMAIL:?set the variable}"
          : "${REGISTRY_USER:?set the secret}" "${REGISTRY_TOKEN:?set the secret}"
      - name: Its stores are checked in
        run: ls e2e/suites/install/stores/"${GITHUB_REF_NAME#v}"-{sqlite,postgres}.tar.xz

  programs:
    needs: check
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    # Debian 12's glibc, so that the programs run there and on Raspberry Pi OS.
    container: rust:1.95-bookworm
    defaults:
      run:
        shell: bash
    env:
      ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v4
      - name: Build the programs
        run: |
          programs=(switchyard{d,ctl,-edge,-operator,-sidecar} relayfabric-{mqtt,meshtastic,meshcore,signal,nostr,bitchat,webhook})
          cargo build --locked --release "${programs[@]/#/--package=}"
          for program in target/release/switchyard{d,ctl,-edge,-operator,-sidecar}; do "$program" --version; done
          folder=switchyard-${GITHUB_REF_NAME#v}-linux-$ARCH
          mkdir "$folder" dist
          cargo vendor --locked --quiet libraries >/dev/null
          find libraries -maxdepth 3 -type f -iregex '.*/\(licen[cs]e\|copying\|notice\)[^/]*' -print0 | sort -z |
            xargs -0 tail -v -n +1 >dist/THIRD-PARTY-LICENSES
          cp LICENSE dist/THIRD-PARTY-LICENSES "${programs[@]/#/target/release/}" "$folder"
          cp adapters/{mqtt,meshtastic,meshcore,signal,nostr,bitchat,webhook}/relayfabric-*.yaml "$folder"
          tar --create --xz --file "dist/$folder.tar.xz" "$folder"
          [[ $ARCH == amd64 ]] || rm dist/THIRD-PARTY-LICENSES
      - name: Build the Debian packages
        run: |
          adapters=(meshtastic meshcore signal nostr bitchat webhook)
          cargo build --locked --profile small --package={switchyard-edge,switchyardctl,relayfabric-mqtt}
          target/small/switchyard-edge --version
          gateway-edge/package/build-deb target/small dist
          cargo build --locked --profile small "${adapters[@]/#/--package=relayfabric-}"
          # This one has no machine code, so it is made once.
          [[ $ARCH != amd64 ]] || adapters+=(lxmf)
          for adapter in "${adapters[@]}"; do
            gateway-edge/package/build-adapter-deb "$adapter" target/small dist
          done
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.arch }}
          path: dist
          if-no-files-found: error

  image:
    needs: check
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    env:
      ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v4
      - name: Build and push
        env:
          REGISTRY_USER: ${{ secrets.REGISTRY_USER }}
          REGISTRY_TOKEN: ${{ secrets.REGISTRY_TOKEN }}
        run: |
          image=$REGISTRY/switchyard:${GITHUB_REF_NAME#v}-$ARCH
          docker build --tag "$image" .
          docker run --rm "$image" switchyardd --version
          docker login "${REGISTRY%%/*}" --username "$REGISTRY_USER" --password-stdin <<<"$REGISTRY_TOKEN"
          docker push "$image"

  publish:
    needs: [programs, image]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - name: Join the images, and push the chart
        env:
          REGISTRY_USER: ${{ secrets.REGISTRY_USER }}
          REGISTRY_TOKEN: ${{ secrets.REGISTRY_TOKEN }}
        run: |
          image=$REGISTRY/switchyard:${GITHUB_REF_NAME#v}
          docker login "${REGISTRY%%/*}" --username "$REGISTRY_USER" --password-stdin <<<"$REGISTRY_TOKEN"
          docker buildx imagetools create --tag "$image" "$image"-{amd64,arm64}
          yq --inplace '.image.registry = strenv(REGISTRY)' charts/switchyard/values.yaml
          helm package charts/switchyard --destination dist
          helm registry login "${REGISTRY%%/*}" --username "$REGISTRY_USER" --password-stdin <<<"$REGISTRY_TOKEN"
          helm push dist/switchyard-*.tgz "oci://$REGISTRY/charts"
      - name: Publish the files
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          (cd dist && sha256sum -- * >../SHA256SUMS)
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/* SHA256SUMS
