// The gateway draws every view. This script fetches the one that the URL's fragment names, keeps it fresh, and
// posts its forms. The session is in localStorage, which, unlike a cookie, no other port can read.

const POLL_MS = 1500;
const ROWS_A_PAGE = 50;
const ROWS_KEPT = 2000;

const one = (selector, root = document) => root.querySelector(selector);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];

/** The markup that each element was made from. */
const sources = new WeakMap();
let drawing = 0;
let timer;
let toastTimer;
/** The digest of the open card, as its reader knows it. */
let digestRead;
/** The log search under way: its query, the newest place it has seen, and the oldest. */
let search;

async function request(path, body) {
  const response = await fetch(path, {
    method: body ? "POST" : "GET",
    body: body && JSON.stringify(body),
    headers: { authorization: `Session ${localStorage.session ?? ""}`, "content-type": "application/json" },
  });
  const text = await response.text();
  if (response.ok) return text;
  const message = text.startsWith("{") ? JSON.parse(text).error : text || response.statusText;
  throw Object.assign(new Error(message), { status: response.status });
}

function parse(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  return template.content.firstElementChild;
}

function toast(text, isError = false) {
  Object.assign(one("#toast"), { textContent: text, className: isError ? "shown error" : "shown" });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (one("#toast").className = ""), isError ? 15000 : 5000);
}

// Drawing.

async function navigate() {
  const code = location.hash.match(/^#\/sign-in\/(\w+)$/)?.[1];
  if (code) {
    history.replaceState(null, "", "#/queue");
    await request("/ui/sign-in", { code }).then(
      (session) => (localStorage.session = session),
      (error) => toast(error.message, true),
    );
  }
  digestRead = search = undefined;
  one("#main")?.replaceChildren();
  await draw();
  if (!one("#main")?.contains(document.activeElement)) one("#main")?.focus({ preventScroll: true });
}

async function draw() {
  clearTimeout(timer);
  const [turn, started] = [++drawing, performance.now()];
  const route = location.hash.match(/^#(\/[a-z0-9/]+(\?.*)?)$/)?.[1] ?? "/queue";
  const view = await request(`/ui${route}`).catch((error) => error);
  if (turn !== drawing) return;
  const isSignedOut = view.status === 401;
  one("#signed-out").hidden = !isSignedOut;
  one("#offline").hidden = isSignedOut || !(view instanceof Error);
  one("#offline").textContent = view.status ? view.message : "The gateway does not answer. This view may be stale.";
  if (isSignedOut) return one("#app").replaceChildren();
  if (!(view instanceof Error)) await show(parse(view));
  if (turn !== drawing || !(view instanceof Error || one("[data-live]"))) return;
  // A view that is slow to make is asked for less often.
  timer = setTimeout(draw, Math.max(document.hidden ? 10 * POLL_MS : POLL_MS, 5 * (performance.now() - started)));
}

async function show(view) {
  // A box's value holds its card's digest, so a card that changed comes back unselected.
  const selected = new Set(all("[name=cards]:checked").map((box) => box.value));
  const focused = document.activeElement.closest("[data-row], a[id]")?.id;
  one("#main")?.toggleAttribute("data-live", Boolean(one("[data-live]", view)));
  merge(one("#app"), view);
  all("[type=checkbox][name=cards]").forEach((box) => (box.checked = selected.has(box.value)));
  if (focused && document.activeElement === document.body) document.getElementById(focused)?.focus();
  const holds = one("#tab-queue .count")?.textContent;
  document.title = `${holds ? `(${holds}) ` : ""}Countersign`;
  countSelected();
  guardCard();
  tellTime();
  if (one("#rows")) await (search ? newerRows() : startSearch());
}

/** Gives `list` the children of `fresh`, and leaves alone those that are the same, with whatever was typed in them. */
function merge(list, fresh) {
  const old = new Map([...list.children].map((child) => [child.id || sources.get(child), child]));
  const children = [...fresh.children].map((child) => {
    const [source, isList] = [child.outerHTML, child.hasAttribute("data-list")];
    const twin = old.get(child.id || source);
    old.delete(child.id || source);
    const kept = twin && (isList || sources.get(twin) === source) ? twin : isList ? child.cloneNode() : child;
    if (isList) merge(kept, child);
    else sources.set(kept, source);
    return kept;
  });
  const wanted = new Set(children);
  [...list.childNodes].filter((child) => !wanted.has(child)).forEach((child) => child.remove());
  children.forEach((child, at) => list.children[at] === child || list.insertBefore(child, list.children[at] ?? null));
}

function countSelected() {
  for (const group of all(".group:has(footer)")) {
    const boxes = all("[name=cards]", group);
    const chosen = boxes.filter((box) => box.checked);
    const unread = chosen.some((box) => "needsCard" in box.dataset);
    one("output", group).value = `${chosen.length} selected${unread ? "; some can be approved only from their cards" : ""}`;
    one("[data-approve]", group).disabled = unread;
    one("[data-all]", group).checked = chosen.length > 0 && chosen.length === boxes.length;
  }
}

/** A card that changes under its reader takes no decision until they say that they have read it again. */
function guardCard() {
  const notice = one("[data-digest]");
  if (!notice) return;
  digestRead ??= notice.dataset.digest;
  notice.hidden = digestRead === notice.dataset.digest;
  all("[data-decides]").forEach((part) => (part.inert = !notice.hidden));
}

const MOMENT = new Intl.DateTimeFormat([], { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" });
const HOUR = new Intl.DateTimeFormat([], { hour: "2-digit", minute: "2-digit", hourCycle: "h23" });

function tellTime() {
  for (const element of all("time:empty, time[data-left]")) {
    const time = new Date(element.dateTime);
    const seconds = Math.max(0, Math.round((time - Date.now()) / 1000));
    const [count, unit] = seconds < 120 ? [seconds, "s"] : seconds < 7200 ? [seconds / 60, "min"] : [seconds / 3600, "h"];
    const format = "short" in element.dataset ? HOUR : MOMENT;
    element.textContent = "left" in element.dataset ? `${Math.floor(count)} ${unit} left` : format.format(time);
  }
}

// The log.

async function findRows(place) {
  const mine = search;
  const query = new URLSearchParams({ ...mine.query, ...place });
  const found = await request(`/ui/log/rows?${query}`).then(parse, (error) => toast(error.message, true));
  return mine === search && found;
}

function startSearch() {
  search = { query: fields(one("#search")) };
  one("#rows").replaceChildren();
  return olderRows();
}

async function olderRows() {
  const [rows, button] = [one("#rows"), one("#older")];
  const enough = rows.children.length + ROWS_A_PAGE;
  Object.assign(button, { textContent: "Searching", disabled: true });
  do {
    const found = await findRows(search.oldest && { before: search.oldest });
    if (!found) return;
    search.newest ??= found.dataset.start;
    search.oldest = found.dataset.next;
    rows.append(...[...found.children].filter((row) => !document.getElementById(row.id)));
    tellTime();
  } while (search.oldest && rows.children.length < enough);
  const end = rows.children.length ? "That is the start of the log" : "Nothing matches";
  Object.assign(button, { textContent: search.oldest ? "Show older" : end, disabled: !search.oldest });
}

async function newerRows() {
  // Rows do not move while someone is reading further down.
  const found = search.newest && scrollY < 200 && (await findRows({ after: search.newest }));
  if (!found) return;
  if (found.dataset.next || one("#rows").children.length > ROWS_KEPT) return startSearch();
  search.newest = found.dataset.start;
  for (const row of [...found.children].reverse()) {
    const old = document.getElementById(row.id);
    if (old && one(".about:empty", row)) one(".about", row).replaceWith(one(".about", old));
    old?.remove();
    one("#rows").prepend(row);
  }
  if (!search.oldest && found.children.length) one("#older").textContent = "That is the start of the log";
  tellTime();
}

// Forms and keys.

function fields(form, button) {
  const entries = [...new FormData(form, button)].filter(([, value]) => value !== "");
  const typed = (name, value) => (["count", "hours", "succeeded"].includes(name) ? JSON.parse(value) : value);
  const body = Object.fromEntries(entries.map(([name, value]) => [name, typed(name, value)]));
  if (body.cards) body.cards = entries.filter(([name]) => name === "cards").map(([, value]) => value);
  return body;
}

document.addEventListener("submit", async (event) => {
  event.preventDefault();
  const { target: form, submitter } = event;
  if (form.id === "search" || form.ariaBusy) return;
  form.ariaBusy = "true";
  try {
    const path = submitter?.getAttribute("formaction") ?? form.getAttribute("action");
    const answer = await request(path, fields(form, submitter));
    if ("fill" in form.dataset) form.replaceChildren(parse(answer));
    else toast(answer);
  } catch (error) {
    toast(error.message, true);
  }
  form.ariaBusy = null;
  await draw();
});

document.addEventListener("input", ({ target }) => {
  if (target.form?.id === "search") {
    clearTimeout(search?.typing);
    search = { typing: setTimeout(() => one("#search") && startSearch(), 200) };
  }
  if (target.matches("[data-all]")) all("[name=cards]", target.form).forEach((box) => (box.checked = target.checked));
  countSelected();
});

document.addEventListener("click", ({ target }) => {
  if (target.id === "older") olderRows();
  if (!target.matches("[data-reread]")) return;
  digestRead = undefined;
  guardCard();
});

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  // Enter in a group's field would press its first button, which approves.
  if (key === "Enter" && target.matches(".group input")) {
    event.preventDefault();
    if (target.name === "reason") one("[data-reject]", target.form).click();
  }
  if (key === "Escape") one("#main")?.focus({ preventScroll: true });
  if (target.matches("input:not([type=checkbox]), select")) return;
  const [rows, row] = [all("[data-row]"), target.closest("[data-row]")];
  const near = (selector) => one(selector, target.closest(".group") ?? document);
  // No one key decides: `a` and `r` go to the button, and Enter presses it.
  const actions = {
    j: () => rows[rows.indexOf(row) + 1]?.focus(),
    k: () => rows[rows.indexOf(row) - 1]?.focus(),
    x: () => row && one("[type=checkbox]", row)?.click(),
    a: () => (near("[name=confirm]") ?? near("[data-approve]"))?.focus(),
    r: () => near("[name=reason]")?.focus(),
    Enter: target === row && (() => one("a", row).click()),
  };
  const shortcut = all("[data-key]").find((element) => element.dataset.key === key);
  const action = actions[key] || (shortcut && (() => (shortcut.href ? shortcut.click() : shortcut.focus())));
  if (!action) return;
  event.preventDefault();
  action();
});

document.addEventListener("visibilitychange", () => document.hidden || draw());
window.addEventListener("hashchange", navigate);
navigate();
