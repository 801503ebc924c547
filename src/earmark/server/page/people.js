// Who is enrolled, as the server last said. The event "speakers" tells of a new list.

import { call, named } from "./api.js";
import { $, el, line, tint } from "./dom.js";

export let speakers = null;
export let readOnly = false; // Whether the token can only ask, so that there is no list.

export async function refresh() {
  const latest = await call("GET", "speakers").catch((error) => {
    if (error.status !== 403) throw error;
  });
  readOnly = !latest;
  document.body.classList.toggle("read-only", readOnly);
  if (readOnly || JSON.stringify(latest) === JSON.stringify(speakers)) return;
  speakers = latest;
  for (const { speaker } of speakers) tint(speaker);
  $("#names").replaceChildren(...speakers.map(({ speaker }) => el("option", { value: speaker })));
  dispatchEvent(new Event("speakers"));
}

// All samples share one player, so that two never play at once.
const player = $("#sample");
let playing = null; // This is the button of the sample that is loading or playing.

export function stopSample() {
  player.pause();
  URL.revokeObjectURL(player.src);
  if (playing) playing.ariaPressed = "false";
  playing = null;
}
player.onended = stopSample;
for (const kind of ["changed", "hashchange"]) addEventListener(kind, stopSample);

// A button that plays some seconds of a speaker. A failure is shown in the status of `section`.
export function hearButton(speaker, section) {
  const button = el("button", { type: "button", className: "play", ariaLabel: `Hear ${speaker}`, ariaPressed: "false" }, "Hear");
  button.onclick = async () => {
    const again = playing === button;
    stopSample();
    if (again) return;
    (playing = button).ariaPressed = "true";
    try {
      const sample = await call("GET", named("sample", speaker));
      if (playing !== button) return;
      player.src = URL.createObjectURL(sample);
      await player.play();
    } catch (error) {
      if (playing !== button) return;
      stopSample();
      $(".status", section).replaceChildren(line("error", error.message));
    }
  };
  return button;
}
