// Telling transcripts from recordings among files that were added together.

// Of several transcripts of one recording, the first kind here is used. JSON may have a time for each word.
const ENDINGS = [".json", ".transcript.vtt", ".vtt", ".srt", ".rttm"];

const endingOf = ({ name }) => ENDINGS.find((ending) => name.toLowerCase().endsWith(ending));
export const isTranscript = (file) => Boolean(endingOf(file));

// Whether a transcript is named after the recording called `name`, as call.vtt and call.wav.json are after call.wav.
export function belongsTo(transcript, name) {
  const plain = (text) => text.normalize().toLowerCase();
  const stem = plain(transcript.name.slice(0, -endingOf(transcript).length));
  return [name, name.replace(/\.[^.]*$/, "")].map(plain).includes(stem);
}

// Gives `pairs` of a `recording` and any transcript as `segments`, and the `spare` transcripts that fit no recording.
// One recording and one transcript belong together whatever their names.
export function paired(files) {
  const rank = (file) => ENDINGS.indexOf(endingOf(file));
  const transcripts = files.filter(isTranscript).sort((first, second) => rank(first) - rank(second));
  const recordings = files.filter((file) => !isTranscript(file));
  const fits = (transcript, { name }) => (recordings.length === 1 && transcripts.length === 1) || belongsTo(transcript, name);
  return {
    pairs: recordings.map((recording) => ({ recording, segments: transcripts.find((each) => fits(each, recording)) })),
    spare: transcripts.filter((each) => !recordings.some((recording) => fits(each, recording))),
  };
}
