// Starts the page, and shows the view that the address names.
//
// A view is a <section class="view"> in index.html, with a link in <nav> and a module in views/ that is imported here.
// Its section gets the events "show", whose detail is the parts of the address after the view's own, and "leave".
// The class "full-token" hides a part from the read-only token.

import { call, takeToken } from "./api.js";
import { $, report } from "./dom.js";
import { readOnly, refresh, speakers } from "./people.js";
import "./speakers.js";
import { restoreTakes } from "./takes.js";
import "./views/enrol.js";
import "./views/identify.js";
import "./views/live.js";
import "./views/recording.js";
import "./views/recordings.js";
import "./views/reference.js";
import "./views/search.js";
import "./views/timeline.js";

let current;
let home = "identify";

function parts() {
  try {
    return location.hash.slice(1).split("/").map(decodeURIComponent);
  } catch {
    return [];
  }
}

function route() {
  const views = [...document.querySelectorAll(readOnly ? ".view:not(.full-token)" : ".view")];
  const [wanted, ...detail] = parts();
  const view = views.find(({ id }) => id === wanted) ?? $(`#${home}`);
  if (current && view !== current) {
    current.hidden = true;
    for (const audio of current.querySelectorAll("audio")) audio.pause();
    current.dispatchEvent(new Event("leave"));
  }
  current = view;
  view.hidden = false;
  view.dispatchEvent(new CustomEvent("show", { detail }));
  const tab = `#${view.dataset.tab ?? view.id}`;
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === tab ? "page" : null;
  scrollTo(0, 0);
}

// A link with a new token, opened in this tab, changes only the part after the #.
addEventListener("hashchange", () => (location.hash.startsWith("#token=") ? location.reload() : route()));
// Someone may have used the command line meanwhile.
addEventListener("focus", () => refresh().catch(() => {}));
// A file dropped beside the target would otherwise replace the page.
for (const kind of ["dragover", "drop"]) addEventListener(kind, (event) => event.preventDefault());

takeToken();
restoreTakes();
await report($("#speakers"), "", async () => {
  await refresh();
  $("#method").textContent = `Method: ${(await call("GET", "health")).method} ·`;
  // A gallery that only holds enrolled people is there to identify them. Any other starts with its recordings.
  if (readOnly) return;
  const [recordings, jobs] = await Promise.all([call("GET", "archive"), call("GET", "jobs")]);
  if (!speakers.length || recordings.length || jobs.length) home = "recordings";
});
route();
