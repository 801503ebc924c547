// Starts the page, and shows the view that the address names.

import { call, takeToken } from "./api.js";
import { $, report } from "./dom.js";
import "./enrol.js";
import "./identify.js";
import "./live.js";
import { showReference } from "./reference.js";
import { refresh, speakers } from "./speakers.js";
import "./timeline.js";

const views = [...document.querySelectorAll(".view")];

function route() {
  const view = views.find(({ id }) => location.hash === `#${id}`) ?? $(speakers?.length ? "#identify" : "#enrol");
  for (const other of views) other.hidden = other !== view;
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#${view.id}` ? "page" : null;
  for (const audio of document.querySelectorAll(".view[hidden] audio")) audio.pause();
  if (view.id === "api") showReference();
  scrollTo(0, 0);
}

// A link with a new token, opened in this tab, changes only the part after the #.
addEventListener("hashchange", () => (location.hash.startsWith("#token=") ? location.reload() : route()));
// Someone may have used the command line meanwhile.
addEventListener("focus", () => refresh().catch(() => {}));
// A file dropped beside the target would otherwise replace the page.
for (const kind of ["dragover", "drop"]) addEventListener(kind, (event) => event.preventDefault());

takeToken();
await report($("#speakers"), "", async () => {
  await refresh();
  $("#method").textContent = `Method: ${(await call("GET", "health")).method} ·`;
});
route();
