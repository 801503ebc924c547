// Where a section's audio comes from: the microphone, chosen files or dropped ones.

import { $, clock, el, report } from "./dom.js";
import { openMicrophone } from "./microphone.js";

const BARS = 40;

// `use(files)` does the section's work. `onProgress` gets the recording so far each second, and null at its end.
export function attachSource(section, { doing, use, longest, multiple = false, ready = () => true, onProgress }) {
  const record = el("button", { className: "primary mic" }, "Record");
  const discard = el("button", { hidden: true }, "Discard");
  const choose = el("button", {}, multiple ? "Choose files" : "Choose a file");
  const picker = el("input", { type: "file", multiple, hidden: true });
  const hint = el("span", { className: "muted hint" }, `or drop ${multiple ? "them" : "it"} here`);
  const wave = el("span", { className: "wave", ariaHidden: "true", hidden: true });
  const timer = el("span", { className: "muted", role: "timer", hidden: true });
  const zone = $(".source", section);
  zone.append(record, discard, wave, timer, choose, hint, picker);
  let recorder = null;
  let keep = true;
  let busy = false;

  async function alone(work) {
    if (busy || !ready()) return;
    zone.ariaBusy = busy = true;
    await work();
    zone.ariaBusy = busy = false;
  }

  const submit = (files) => report(section, doing, () => use(files));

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

  async function capture() {
    const microphone = await openMicrophone(draw);
    const parts = [];
    const soFar = () => new File(parts, "microphone", { type: parts[0]?.type });
    const start = Date.now();
    try {
      recorder = new MediaRecorder(microphone.stream, { audioBitsPerSecond: 96_000 });
      recorder.ondataavailable = ({ data }) => {
        const elapsed = (Date.now() - start) / 1000;
        parts.push(data);
        timer.textContent = clock(elapsed);
        if (elapsed >= longest) recorder.stop();
        if (recorder.state === "recording") onProgress?.(soFar());
      };
      keep = true;
      show(true);
      recorder.start(1000);
      await new Promise((resolve) => (recorder.onstop = resolve));
    } finally {
      microphone.close();
      recorder = null;
      show(false);
      onProgress?.(null);
    }
    return keep ? soFar() : null;
  }

  function abandon() {
    keep = false;
    recorder?.stop();
  }

  record.onclick = () => {
    if (recorder) return recorder.stop();
    alone(async () => {
      let file = null;
      await report(section, "", async () => void (file = await capture()));
      if (file) await submit([file]);
    });
  };
  discard.onclick = () => {
    abandon();
    record.focus();
  };
  // A recording never goes on out of sight.
  addEventListener("hashchange", () => recorder?.stop());
  choose.onclick = () => !busy && ready() && picker.click();
  picker.onchange = () => {
    const files = [...picker.files];
    picker.value = "";
    if (files.length) alone(() => submit(files));
  };
  section.ondragover = () => zone.classList.add("over");
  section.ondragleave = () => zone.classList.remove("over");
  section.ondrop = ({ dataTransfer: { files } }) => {
    zone.classList.remove("over");
    const dropped = [...files].slice(0, multiple ? Infinity : 1);
    if (dropped.length) alone(() => submit(dropped));
  };
}
