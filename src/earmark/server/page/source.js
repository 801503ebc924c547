// Where a view's audio comes from: the microphone, chosen files or dropped ones.

import { $, clock, el, line } from "./dom.js";
import { openMicrophone } from "./microphone.js";
import { senders, Take } from "./takes.js";
import { paired } from "./transcripts.js";

const BARS = 40;
const MOST_FILES = 100; // This is the server's limit for one request.

// Fills the section's ".source" with controls. The options are:
//   use(files, { speaker, take, ...fields })   does the view's work, and returns the lines to show
//   doing        the message to show meanwhile
//   longest      the seconds after which a take stops by itself
//   multiple     whether the view takes several files at once
//   atOnce       whether it takes any number of them in one call
//   transcript   whether one recording may come with its transcript, which `use` gets as `segments`
//   fields       more options for files, beside the channel and the track
//   keepsTakes   whether a take is still offered for saving after it was used, as the server keeps no copy
//   speaker()    for enrolment: the name that was typed, or "" after asking for one
//   onProgress   gets the take so far each second, and null at its end
export function attachSource(section, settings) {
  const { use, doing, longest, multiple = false, atOnce, transcript, fields = [], keepsTakes, speaker, onProgress } = settings;
  const record = el("button", { className: atOnce ? "mic" : "primary mic" }, "Record");
  const discard = el("button", { hidden: true }, "Discard");
  const choose = el("button", { className: atOnce ? "primary" : "" }, multiple ? "Choose files" : "Choose a file");
  const picker = el("input", { type: "file", multiple: multiple || transcript, hidden: true });
  const hint = el("span", { className: "muted hint" }, `or drop ${multiple ? "them" : "it"} here`);
  const wave = el("span", { className: "wave", ariaHidden: "true", hidden: true });
  const timer = el("span", { className: "muted", role: "timer", hidden: true });
  const counting = { type: "number", min: 0 };
  const sound = [field("channel", "Channel, counted from 0", "all, mixed", counting), field("track", "Track, counted from 0", "automatic", counting)];
  const options = el("details", { className: "options" }, el("summary", {}, "Options for files"), fields, sound);
  const zone = $(".source", section);
  const status = $(".status", section);
  zone.append(...(atOnce ? [choose, hint, record, discard, wave, timer] : [record, discard, wave, timer, choose, hint]), picker);
  zone.after(options);
  // An option that is out of sight must not go on applying.
  options.ontoggle = () => {
    if (!options.open) for (const input of options.querySelectorAll("input")) input.value = "";
  };

  let stop = null; // While the microphone is starting or recording, this ends it with "send", "keep" or "discard".
  let queue = Promise.resolve();
  let waiting = 0;

  // Work that arrives during other work waits its turn, and the outcomes of all of it stay on show.
  function enqueue(work) {
    if (!waiting++) status.replaceChildren();
    const place = status.appendChild(line("busy", waiting > 1 ? "Waiting…" : doing));
    queue = queue.then(async () => {
      place.textContent = doing;
      const outcome = await work().catch((error) => line("error", error.message));
      // A view that shows one result at a time must not keep the headline of an earlier one.
      if (!multiple) while (place.previousSibling) place.previousSibling.remove();
      place.replaceWith(...[outcome].flat());
      waiting--;
    });
  }

  async function sendFiles(files) {
    const name = speaker?.();
    if (name === "") return status.append(line("error", "Type the name first, then add the files again."));
    const chosen = [...options.querySelectorAll("input")].filter((input) => input.value);
    const values = { speaker: name, ...Object.fromEntries(chosen.map((input) => [input.name, input.value])) };
    const [pair] = paired(files).pairs;
    if (transcript && files.length === 2 && pair?.segments) [files, values.segments] = [[pair.recording], pair.segments];
    if (!multiple && files.length > 1)
      return enqueue(async () => line("error", `That is ${files.length} files. Add one at a time here.`));
    const most = atOnce ? files.length : MOST_FILES;
    for (let first = 0; first < files.length; first += most)
      enqueue(async () => {
        const batch = files.slice(first, first + most);
        const readable = await Promise.all(batch.map(isReadable));
        const good = batch.filter((_, n) => readable[n]);
        const refused = batch.filter((_, n) => !readable[n]).map(unreadable);
        const outcome = good.length ? await use(good, values).catch((error) => line("error", error.message)) : [];
        return [outcome, refused].flat();
      });
  }

  function sendTake(take) {
    take.offer("It is on its way to the server.", null);
    enqueue(async () => {
      try {
        const outcome = await use([take.file], { speaker: take.speaker, take });
        if (keepsTakes) take.offer("The server keeps no copy. Save it if you want it later.");
        else take.release();
        return outcome;
      } catch (error) {
        take.offer("It could not be used, and is kept in this browser.", "Try again");
        throw error;
      }
    });
  }

  function show(recording) {
    discard.hidden = wave.hidden = timer.hidden = !recording;
    choose.hidden = hint.hidden = recording;
    record.textContent = recording ? "Stop" : "Record";
    record.classList.toggle("on", recording);
    timer.textContent = clock(0);
    wave.replaceChildren();
  }

  function draw(_, level) {
    wave.append(el("i", { style: { height: `${10 + 90 * level}%` } }));
    if (wave.children.length > BARS) wave.firstChild.remove();
  }

  async function capture(name) {
    let fate = null;
    let recorder = null;
    stop = (chosen) => {
      fate ??= chosen;
      recorder?.stop();
    };
    const microphone = await openMicrophone(draw);
    if (fate) return microphone.close();
    let take;
    try {
      recorder = new MediaRecorder(microphone.stream, { audioBitsPerSecond: 96_000 });
      take = new Take(section.id, name);
      recorder.ondataavailable = ({ data }) => {
        const elapsed = (Date.now() - take.started) / 1000;
        take.add(data);
        timer.textContent = clock(elapsed);
        if (elapsed >= longest) stop("send");
        if (recorder.state === "recording") onProgress?.(take.file);
      };
      show(true);
      recorder.start(1000);
      await new Promise((resolve) => (recorder.onstop = resolve));
    } finally {
      microphone.close();
      show(false);
      onProgress?.(null);
    }
    if (fate === "send") sendTake(take);
    else if (fate === "discard") take.release();
    else {
      const why = fate === "keep" ? "It stopped when you left that view" : "The microphone went away";
      take.offer(`${why}, and nothing has been ${name ? "enrolled" : "done with it"}.`, name ? "Enrol it" : "Use it");
    }
  }

  record.onclick = async () => {
    if (stop) return stop("send");
    const name = speaker?.();
    if (name === "") return;
    if (!waiting) status.replaceChildren();
    await capture(name).catch((error) => status.append(line("error", error.message)));
    stop = null;
  };
  discard.onclick = () => {
    stop?.("discard");
    record.focus();
  };
  // A recording never goes on out of sight, and is never sent unasked.
  section.addEventListener("leave", () => stop?.("keep"));
  senders.set(section.id, sendTake);

  choose.onclick = () => speaker?.() !== "" && picker.click();
  picker.onchange = () => {
    const files = [...picker.files];
    picker.value = "";
    if (files.length) sendFiles(files);
  };
  section.ondragover = () => zone.classList.add("over");
  section.ondragleave = () => zone.classList.remove("over");
  section.ondrop = ({ dataTransfer: { files } }) => {
    zone.classList.remove("over");
    if (files.length) sendFiles([...files]);
  };
}

// An option for files. Its `name` is that of the server's parameter.
export const field = (name, title, placeholder, properties) =>
  el("label", {}, title, el("input", { name, placeholder, ...properties }));

// A browser hands over a dropped folder as a file that cannot be read, and its upload would fail like a lost connection.
const isReadable = (file) =>
  (file.size ? file.slice(0, 1) : file).arrayBuffer().then(
    () => true,
    () => false,
  );

const unreadable = ({ name }) =>
  line("error", `${name} is a folder, or a file that cannot be read. Add the recordings inside a folder instead.`);
