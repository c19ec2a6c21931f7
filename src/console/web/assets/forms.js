// Posts the forms, each press once, and keeps the queue's selection.

import { request } from "./gateway.js";
import { all, one, parse, toast } from "./page.js";

const DOUBLE_CLICK_MS = 700;
const DOUBLE_CLICK_PIXELS = 8;
const PATIENCE_MS = 30_000;

const busy = new WeakSet();
let lastClick;

/** `redraw` is awaited after each post, and until then the form takes no other. */
export function postForms(redraw) {
  document.addEventListener("submit", async (event) => {
    event.preventDefault();
    const { target: form, submitter } = event;
    if (form.matches("[role=search]") || busy.has(form)) return;
    busy.add(form);
    form.ariaBusy = "true";
    const isAnswered = await post(form, submitter);
    const drawn = redraw();
    if (isAnswered) await drawn;
    form.ariaBusy = null;
    busy.delete(form);
  });
}

async function post(form, button) {
  try {
    const path = button?.getAttribute("formaction") ?? form.getAttribute("action");
    const answer = await request(path, fields(form, button), PATIENCE_MS);
    if ("fill" in form.dataset) form.replaceChildren(parse(answer));
    else if ("leads" in form.dataset) location.hash = answer;
    else toast(answer);
    if (form.contains(document.activeElement)) one("#main")?.focus({ preventScroll: true });
    form.reset();
    form.closest("details")?.removeAttribute("open");
    return true;
  } catch (error) {
    toast(error.status ? error.message : `${error.message} This may or may not have taken effect: check when it is back.`, true);
    return Boolean(error.status);
  }
}

function fields(form, button) {
  const entries = [...new FormData(form, button)].filter(([, value]) => value !== "");
  const typed = (name, value) =>
    ({ count: Number(value), hours: Number(value), succeeded: value === "true", backup: value === "true" })[name] ?? value;
  const body = Object.fromEntries(entries.map(([name, value]) => [name, typed(name, value)]));
  if (body.cards) body.cards = entries.filter(([name]) => name === "cards").map(([, value]) => value);
  return body;
}

/** Each group with a selection has a bar at the foot of the window. */
export function showSelection() {
  let height = 0;
  for (const group of all(".group:has(footer)")) {
    const [boxes, bar] = [all("[name=cards]", group), one("footer", group)];
    const chosen = boxes.filter((box) => box.checked);
    const unread = chosen.some((box) => "needsCard" in box.dataset);
    one("output", bar).value = `${chosen.length} selected${unread ? "; some can be approved only from their cards" : ""}`;
    one("[data-approve]", bar).disabled = unread || !chosen.length;
    one("[data-reject]", bar).disabled = !chosen.length;
    one("[data-all]", group).checked = chosen.length > 0 && chosen.length === boxes.length;
    // A reason is for the calls that it was written about.
    if (!bar.offsetHeight) one("[name=reason]", bar).value = "";
    bar.style.bottom = `${height}px`;
    height += bar.offsetHeight;
  }
}

document.addEventListener("input", ({ target }) => {
  if (target.matches("[data-all]")) all("[name=cards]", target.form).forEach((box) => (box.checked = target.checked));
  showSelection();
});

// The second half of a double click presses no button, whichever is under it by then.
document.addEventListener(
  "click",
  (event) => {
    const { detail, pageX: x, pageY: y, timeStamp: time } = event;
    if (!detail) return;
    const isClose = lastClick && Math.hypot(x - lastClick.x, y - lastClick.y) < DOUBLE_CLICK_PIXELS;
    const isSecond = detail > 1 || (isClose && time - lastClick.time < DOUBLE_CLICK_MS);
    lastClick = { x, y, time };
    if (!isSecond || !event.target.closest("form button, [data-reread]")) return;
    event.preventDefault();
    event.stopPropagation();
  },
  { capture: true },
);
