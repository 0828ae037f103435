import { signIn } from "./api.js";
import { h } from "./dom.js";
import { banner, code, field, form, input, note, outcomeArea, submit } from "./parts.js";

/** @type {(onSignedIn: (session: import("./api.js").Session) => void, why?: string) => HTMLElement} */
export function signInPage(onSignedIn, why) {
  const outcome = outcomeArea();
  const token = input("token", "", { type: "password", required: true, autocomplete: "current-password" });
  const isExposed = !isSecureContext && banner("warn", "This connection is not encrypted, so others could read the token.");
  return h(
    "main",
    { class: "sign-in" },
    h("h1", {}, h("img", { src: "icon.svg", alt: "" }), "Switchyard"),
    why && banner("warn", why),
    isExposed,
    form(outcome, async (values) => onSignedIn(await signIn(values.token.trim())), field("Token", token), submit("Sign in")),
    outcome,
    note("To get one, run ", code("switchyardctl token create NAME --role operator"), "."),
  );
}
