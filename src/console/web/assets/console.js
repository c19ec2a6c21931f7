// The gateway draws every view. This script signs in, fetches the view that the URL's fragment names, and keeps it fresh.

import { forgetCard, guardCard } from "./card.js";
import "./changes.js";
import { postForms, showSelection } from "./forms.js";
import { request } from "./gateway.js";
import { offerNotifications, watchHolds } from "./holds.js";
import "./keys.js";
import { followLog, forgetSearch } from "./log.js";
import { all, one, parse, tellTime, toast } from "./page.js";
import { empty, redraw } from "./redraw.js";

const POLL_MS = 1500;
/** How long a link that was followed waits for its reader to sign in. */
const FOLLOWED_MS = 30 * 60_000;

let drawing = 0;
let timer;
/** Why the last sign-in link did not work. */
let refusal;

async function navigate() {
  const code = location.hash.match(/^#\/sign-in\/(\w+)$/)?.[1];
  if (code) await signIn(code);
  forgetCard();
  forgetSearch();
  all("#main").forEach(empty);
  const hash = location.hash;
  if ((await draw()) === 401 && hash.length > 2 && !code) {
    localStorage.followed = JSON.stringify({ hash, until: Date.now() + FOLLOWED_MS });
  }
  if (!one("#main")?.contains(document.activeElement)) one("#main")?.focus({ preventScroll: true });
}

/** The sign-in link may open in another tab than the link that was followed. */
async function signIn(code) {
  const followed = JSON.parse(localStorage.followed ?? "{}");
  history.replaceState(null, "", followed.until > Date.now() ? followed.hash : "#/queue");
  try {
    localStorage.session = await request("/ui/sign-in", { code });
    localStorage.removeItem("followed");
    refusal = undefined;
  } catch (error) {
    refusal = error.message;
    toast(refusal.replaceAll("`", ""), true);
  }
}

/** Returns the status of a failure. */
async function draw() {
  clearTimeout(timer);
  const [turn, started] = [++drawing, performance.now()];
  const route = location.hash.match(/^#(\/[a-zA-Z0-9/]+(\?.*)?)$/)?.[1] ?? "/queue";
  const view = await request(`/ui${route}`).then(parse, (error) => error);
  if (turn !== drawing) return;
  const { status } = view ?? {};
  one("#signed-out").hidden = status !== 401;
  one("#refused").hidden = !status || status === 401;
  if (status === 401) {
    empty(one("#app"));
    forgetSearch();
    explain("#signed-out p", refusal ?? view.message);
    return status;
  }
  if (status) explain("#refused p", view.message);
  if (view?.id === "app") await show(view);
  if (turn !== drawing) return;
  // A view that is slow to make is asked for less often.
  const pause = view instanceof Error ? 0 : 5 * (performance.now() - started);
  timer = setTimeout(draw, Math.max(document.hidden ? 10 * POLL_MS : POLL_MS, Math.min(pause, 40 * POLL_MS)));
}

async function show(view) {
  refusal = undefined;
  const isWithheld = redraw(one("#app"), view);
  showSelection();
  guardCard();
  offerNotifications();
  tellTime();
  one("#withheld").hidden = !((await followLog()) || isWithheld);
}

/** What is between backticks is a command. */
function explain(selector, text) {
  const code = (textContent) => Object.assign(document.createElement("code"), { textContent });
  one(selector).replaceChildren(...text.split("`").map((part, at) => (at % 2 ? code(part) : part)));
}

one("#withheld").addEventListener("click", () => {
  one("#withheld").hidden = true;
  scrollTo(0, 0);
  navigate();
});
document.addEventListener("visibilitychange", () => document.hidden || draw());
window.addEventListener("storage", ({ key }) => key === "session" && draw());
window.addEventListener("hashchange", navigate);
postForms(draw);
watchHolds(draw);
navigate();
