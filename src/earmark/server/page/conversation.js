// Who spoke when in one recording: a lane for each voice and a list of turns, both tied to a player.

import { avatar, clock, el, label, percent, tint } from "./dom.js";

const LIKELY = 0.5;
const LEAST_OVERLAP = 0.3; // Turns that share fewer seconds than this only follow each other closely.
const MOST_TOGETHER = 8; // Only so many turns are compared at a time, which bounds the work for any transcript.

// Turns belong together by their name, or else by their voice. Names are strings and voices are numbers.
const personOf = (turn) => turn.speaker ?? turn.voice ?? null;

// `nameless` is the word for a voice with no name, such as "Stranger". Its number follows.
export function who({ speaker, voice }, nameless) {
  return speaker !== null ? label(speaker) : el("i", {}, voice ? `${nameless} ${voice}` : "No voice heard");
}

// For each of the turns, which are in order of time, the turns of other people that overlap it.
function overlaps(turns) {
  const found = turns.map(() => new Map());
  let open = [];
  turns.forEach((turn, n) => {
    open = open.filter((m) => turns[m].end > turn.start).slice(-MOST_TOGETHER);
    for (const m of open) {
      const other = turns[m];
      if (personOf(other) === personOf(turn) || Math.min(other.end, turn.end) - turn.start < LEAST_OVERLAP) continue;
      found[n].set(personOf(other), other);
      found[m].set(personOf(turn), turn);
    }
    open.push(n);
  });
  return found.map((others) => [...others.values()]);
}

// Returns `lanes` and `list`, to be placed around `audio`, and `play(time)`.
// `action(turn)` and `naming(speaker)` may give a control for each turn and name. `length` is the recording's, if known.
export function conversation(unsorted, audio, { nameless, action, naming, length = 0 }) {
  const turns = unsorted.toSorted((first, second) => first.start - second.start);
  const end = turns.reduce((latest, turn) => Math.max(latest, turn.end), length);
  const share = (time) => `${(100 * time) / end}%`;
  const together = overlaps(turns);

  function play(time) {
    audio.currentTime = time;
    audio.play().catch(() => {}); // The element's error event tells of a file that cannot be played.
  }

  // The lanes are for the pointer; the list of turns does the same by keyboard.
  const block = (turn) =>
    el("i", {
      title: `${clock(turn.start)} to ${clock(turn.end)}`,
      style: { left: share(turn.start), width: share(turn.end - turn.start) },
      onclick: () => play(turn.start),
    });
  const lane = ([person, own]) => {
    const total = own.reduce((sum, turn) => sum + turn.end - turn.start, 0);
    const title = el("span", {}, who(own[0], nameless), own[0].speaker !== null && naming?.(person));
    const name = el("span", { className: "row" }, title, el("small", {}, clock(total)));
    return el("div", { style: tint(person) }, name, el("span", { className: "lane" }, own.map(block)));
  };
  const ticks = [0, 0.25, 0.5, 0.75, 1].map((part) => el("span", {}, clock(part * end)));
  const scale = el("div", { className: "scale" }, ticks);
  const lanes = el("div", { className: "lanes" }, [...Map.groupBy(turns, personOf)].map(lane), scale);

  function row(turn, n) {
    const { speaker, probability, start, text } = turn;
    const doubt = speaker === null ? probability >= LIKELY && probability < 1 && "perhaps someone enrolled" : probability < LIKELY && "unsure";
    const others = together[n].flatMap((other, m) => [m && ", ", who(other, nameless)]);
    const hear = el(
      "button",
      { className: "hear", onclick: () => play(start), title: speaker === null ? "" : `Probability ${percent(probability)}` },
      el("b", {}, who(turn, nameless)),
      el("span", { className: "muted" }, `${clock(start)} – ${clock(turn.end)}`),
      doubt && el("small", { className: "tag doubt" }, doubt),
      others.length && el("small", { className: "tag" }, "overlaps ", others),
    );
    const words = text && el("p", { dir: "auto", onclick: () => getSelection().isCollapsed && play(start) }, text);
    return el("li", { style: tint(personOf(turn)) }, avatar(personOf(turn)), hear, action?.(turn), words);
  }
  const rows = turns.map(row);
  const list = el("ol", { className: "turns", ariaLabel: "Turns" });
  for (const each of rows) list.append(each);

  let current;
  audio.ontimeupdate = () => {
    const now = audio.currentTime;
    lanes.style.setProperty("--now", share(Math.min(now, end)));
    const playing = rows.filter((_, n) => turns[n].start <= now + 0.01 && now < turns[n].end);
    for (const each of list.querySelectorAll("[aria-current]")) each.ariaCurrent = null;
    for (const each of playing) each.ariaCurrent = "true";
    if (playing.at(-1) === current) return;
    current = playing.at(-1);
    if (current && !list.matches(":hover")) list.scrollTo({ top: current.offsetTop - list.clientHeight / 3 });
  };
  return { lanes, list, play };
}
