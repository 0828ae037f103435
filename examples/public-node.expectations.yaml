# What public-node.yaml must do. Check the file, or a node that runs it:
#
#   switchyardctl policy test -f examples/public-node.yaml --expect examples/public-node.expectations.yaml
#   switchyardctl policy test --expect examples/public-node.expectations.yaml

# Without these, an adapter is as it reports itself, or where no node is asked, takes text alone.
adapters:
  radio: {max_payload: 237, attachments: false, replies: false}
  broker: {max_payload: 0, location: false, replies: false}

cases:
  - name: the radio reaches the broker under an alias
    message: {source: "radio:longfast", sender: "!a1b2c3d4", body: "Anyone on the ridge?"}
    expect:
      - to: broker:chat/regional
        text: "[{alias}]\nAnyone on the ridge?"
        quotas: [per-sender]
      - {to: "radio:longfast", nothing: ECHO}

  - name: a long text is split for the radio
    message:
      source: broker:chat/regional
      body: >-
        The road over the pass is closed at the second bridge until the county has cleared the slide. Go round by the
        lake, and allow an hour more. The shelter at the school is open, and has water and power.
    expect:
      - to: radio:longfast
        policies: [low-bandwidth-radio]
        quotas: [per-sender, airtime]
        parts:
          - "[{alias}]\nThe road over the pass is closed at the second bridge until the county has cleared the slide. Go round by the lake, and allow an hour more. The shelter at the school is open, and (1/2)"
          - "[{alias}]\nhas water and power. (2/2)"

  - name: a photo becomes a note
    message:
      source: broker:chat/regional
      body: The slide
      attachments: [{filename: slide.jpg, mime: image/jpeg, size: 40000}]
    expect:
      - to: radio:longfast
        text: "[{alias}]\nThe slide\n[attachment omitted]"
        attachments: []

  - name: telemetry stays off the air
    message: {source: "broker:chat/regional", type: telemetry, body: "21.5"}
    expect:
      - {to: "radio:longfast", nothing: POLICY_DENIED}

  - name: a position does not reach the Internet
    message:
      source: radio:longfast
      type: location
      location: {latitude: 34.1478, longitude: -118.1445}
    refusal: LOCATION_STRIPPED

  - name: nobody can declare an emergency
    message: {source: "radio:longfast", priority: emergency, body: Look at me}
    expect:
      - {to: "broker:chat/regional", priority: high}

  - name: a command is answered, and not relayed
    message: {source: "radio:longfast", body: /help}
    expect:
      - {to: "switchyard:commands"}
      - {to: "broker:chat/regional", nothing: COMMAND}

  - name: another channel has no route
    message: {source: "radio:private", body: Not for the Internet}
    refusal: NO_ROUTE
