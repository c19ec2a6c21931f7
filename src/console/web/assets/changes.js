// A list's filters go into the address, and the Markdown of the changes to the clipboard.

import { one, toast } from "./page.js";

function filter(form) {
  const view = location.hash.split("?")[0] || "#/queue";
  location.hash = `${view}?${new URLSearchParams([...new FormData(form)].filter(([, value]) => value !== ""))}`;
}

document.addEventListener("submit", ({ target }) => target.matches("#filters") && filter(target));
document.addEventListener("change", ({ target }) => target.matches("#filters select") && filter(target.form));
// Enter in a field submits no form by itself.
document.addEventListener("keydown", ({ key, target }) => key === "Enter" && target.matches("#filters input") && filter(target.form));

// A page that is not served securely has no clipboard, so the text is selected too.
document.addEventListener("click", async ({ target }) => {
  if (!target.matches("[data-copy]")) return;
  const source = one(target.dataset.copy);
  getSelection().selectAllChildren(source);
  try {
    await navigator.clipboard.writeText(source.textContent);
    toast("Copied.");
  } catch {
    toast("It is selected. Copy it with the keyboard.");
  }
});
