// The form works without this. It adds why a token was refused.

import { notice } from "./ui/notices.js";

const asked = new URLSearchParams(location.search);

if (asked.has("error")) {
  const refusal = /token|unauth|sign_in/.test(asked.get("error"))
    ? notice(
        "bad",
        "That token or link was not accepted.",
        "It may be mistyped, expired or revoked.",
      )
    : notice("bad", "The token could not be checked.", "Try again in a minute.");
  document.getElementById("refusal").append(refusal);
}
