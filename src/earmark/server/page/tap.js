// On the audio thread: gathers the microphone's samples into chunks, and plays nothing.

const CHUNK = 2048;

class Tap extends AudioWorkletProcessor {
  samples = new Int16Array(CHUNK);
  filled = 0;
  power = 0;

  process([[input = []]]) {
    for (const sample of input) {
      this.samples[this.filled++] = 32767 * Math.max(-1, Math.min(1, sample));
      this.power += (sample * sample) / CHUNK;
      if (this.filled === CHUNK) {
        const decibels = 10 * Math.log10(this.power);
        this.port.postMessage({ samples: this.samples, level: Math.max(0, Math.min(1, (decibels + 55) / 45)) });
        this.filled = this.power = 0;
      }
    }
    return true;
  }
}

registerProcessor("tap", Tap);
