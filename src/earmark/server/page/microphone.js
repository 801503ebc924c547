// The microphone, unprocessed: noise suppression and gain control change a voice.

const RAW = { echoCancellation: false, noiseSuppression: false, autoGainControl: false, channelCount: 1 };
const CAUSES = {
  NotAllowedError: "The microphone is blocked. Allow it in the browser's settings for this page.",
  NotFoundError: "No microphone was found. Connect one, or choose a file.",
};

// `onChunk` gets 16-bit samples and their loudness, from 0 to 1, some twenty times a second.
export async function openMicrophone(onChunk) {
  if (!navigator.mediaDevices)
    throw new Error("Browsers offer the microphone only over HTTPS, which this server is not using.");
  const stream = await navigator.mediaDevices.getUserMedia({ audio: RAW }).catch((error) => {
    throw new Error(CAUSES[error.name] ?? `The microphone could not be opened: ${error.message}`);
  });
  const context = new AudioContext();
  const close = () => {
    for (const track of stream.getTracks()) track.stop();
    if (context.state !== "closed") context.close();
  };
  try {
    await context.audioWorklet.addModule("page/tap.js");
    const tap = new AudioWorkletNode(context, "tap", { channelCount: 1, channelCountMode: "explicit" });
    tap.port.onmessage = ({ data }) => onChunk(data.samples, data.level);
    context.createMediaStreamSource(stream).connect(tap).connect(context.destination);
  } catch (error) {
    close();
    throw error;
  }
  return { stream, rate: context.sampleRate, close };
}
