"""The kinds of audio that users bring, each made at run time from one clip.

`SAME_ANSWER` and `REFUSED` map a file name to ``writer(path, sound)``; `make` runs one.
`ARRAYS` maps a name to ``maker(sound) -> (samples, rate)``.
"""

import io
import struct
import wave

import av
import numpy as np

from earmark.audio import Sound

LAYOUTS = {1: "mono", 2: "stereo", 6: "5.1"}


def encode(target, samples, rate, codec="pcm_f32le", form="wav", *, picture=None, options=None):
    """Write frames, or frames × channels. `picture` is None, "video" or "cover"."""
    rows = np.ascontiguousarray(np.atleast_2d(samples.T), np.float32)
    with av.open(target, "w", form, options=options) as output:
        stream = output.add_stream(codec, rate, layout=LAYOUTS[len(rows)])
        if codec in ("aac", "libmp3lame", "libopus", "wmav2"):
            stream.bit_rate = 64000
        if codec == "vorbis":
            stream.options = {"strict": "experimental"}
        if picture:
            add_picture(output, cover=picture == "cover")
        frame = av.AudioFrame.from_ndarray(rows, format="fltp", layout=stream.layout.name)
        frame.sample_rate, frame.pts = rate, 0
        output.mux(stream.encode(frame) + stream.encode(None))


def add_picture(output, *, cover=False):
    stream = output.add_stream("png" if cover else "mpeg4", 1, width=32, height=32)
    stream.pix_fmt = "rgb24" if cover else "yuv420p"
    frame = av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8), format="rgb24")
    output.mux(stream.encode(frame) + stream.encode(None))


def int16(samples):
    return np.rint(samples * 32768).clip(-32768, 32767).astype("<i2")


def wav_bytes(data, rate, channels=1):
    buffer = io.BytesIO()
    with wave.open(buffer, "wb") as file:
        file.setparams((channels, 2, rate, 0, "NONE", ""))
        file.writeframes(data)
    return buffer.getvalue()


def coded(codec, form="wav", rate=16000, change=lambda x: x, **extra):
    return lambda path, sound: encode(path, change(sound.at(rate).samples), rate, codec, form, **extra)


def changed(change):
    """A float WAV of ``change(samples at 16 kHz)``."""
    return coded("pcm_f32le", change=change)


def edited(edit):
    """A 16-bit WAV whose bytes pass through `edit`. Its header is 44 bytes."""
    return lambda path, sound: path.write_bytes(edit(wav_bytes(int16(sound.samples).tobytes(), sound.rate)))


def piped(length):
    size = struct.pack("<I", length)
    return edited(lambda b: b[:4] + size + b[8:40] + size + b[44:])


def with_chunks(data):
    body = data[8:36] + b"JUNK\x03\0\0\0abc\0" + data[36:] + b"LIST\x04\0\0\0INFO"
    return b"RIFF" + struct.pack("<I", len(body)) + body


def truncated(writer):
    def write(path, sound):
        writer(path, sound)
        path.write_bytes(path.read_bytes()[: path.stat().st_size * 4 // 5 | 1])

    return write


def sphere(path, sound):
    header = (
        f"NIST_1A\n   1024\nchannel_count -i 1\nsample_count -i {len(sound.samples)}\n"
        f"sample_rate -i {sound.rate}\nsample_n_bytes -i 2\nsample_byte_format -s2 01\nend_head\n"
    )
    path.write_bytes(header.encode().ljust(1024) + int16(sound.samples).tobytes())


def gsm(path, sound):
    import soundfile  # PyAV's wheels decode GSM but cannot encode it

    soundfile.write(path, sound.at(8000).samples, 8000, "GSM610", format="WAV")


def upsampled_telephone(path, sound):
    spectrum = np.fft.rfft(sound.samples)
    hertz = np.fft.rfftfreq(len(sound.samples), 1 / sound.rate)
    band = np.fft.irfft(spectrum * ((hertz > 300) & (hertz < 3400)), len(sound.samples))
    coded("pcm_s16le")(path, Sound(band, sound.rate).at(8000))


def silent_video(path, sound):
    with av.open(path, "w", "mp4") as output:
        add_picture(output)


def playlist(template):
    """A text file that points at real audio beside it."""

    def write(path, sound):
        coded("aac", "adts")(path.with_name("listed.aac"), sound)
        path.write_text(template.format("listed.aac"))

    return write


def too_long(path, sound):
    """A FLAC whose header counts 25 hours of samples."""
    coded("flac", "flac")(path, sound)
    data = path.read_bytes()
    path.write_bytes(data[:22] + struct.pack(">I", 25 * 3600 * 16000) + data[26:])


def half_an_hour(path, sound):
    """Kept out of `SAME_ANSWER` for its size."""
    samples = np.resize(int16(sound.samples), 1800 * sound.rate)
    path.write_bytes(wav_bytes(samples.tobytes(), sound.rate))


def loudest(x, count):
    first = max(0, int(np.abs(x).argmax()) - count // 2)
    return x[first : first + count]


def columns(*gains):
    return lambda x: np.outer(x, gains)


# These decode to the clip's own waveform, give or take level, band and coding noise.
SAME_WAVEFORM = {
    "8-bit.wav": coded("pcm_u8"),
    "16-bit.wav": coded("pcm_s16le"),
    "24-bit-extensible.wav": coded("pcm_s24le"),
    "32-bit.wav": coded("pcm_s32le"),
    "float.wav": coded("pcm_f32le"),
    "double.wav": coded("pcm_f64le"),
    "float-above-1.wav": changed(lambda x: 4 * x / np.abs(x).max()),
    "adpcm-ima.wav": coded("adpcm_ima_wav"),
    "adpcm-ms.wav": coded("adpcm_ms"),
    "extra-chunks.wav": edited(with_chunks),
    "length-0.wav": piped(0),
    "length-ffffffff.wav": piped(0xFFFFFFFF),
    "length-7ffff000.wav": piped(0x7FFFF000),
    "clip.flac": coded("flac", "flac"),
    "clip.mp3": coded("libmp3lame", "mp3", 44100),
    "cover-art.mp3": coded("libmp3lame", "mp3", picture="cover"),
    "clip.m4a": coded("aac", "ipod", 44100),
    "clip.ogg": coded("vorbis", "ogg", 44100, columns(1, 1)),
    "clip.opus": coded("libopus", "ogg", 48000),
    "clip.wma": coded("wmav2", "asf", 44100),
    "clip.aiff": coded("pcm_s16be", "aiff"),
    "clip.caf": coded("pcm_s16le", "caf"),
    "SPHERE.WAV": sphere,
    "video.mp4": coded("aac", "mp4", picture="video"),
    "browser-webm.wav": coded("libopus", "webm", 48000, options={"live": "1"}),
    **{f"{rate}-hz.wav": coded("pcm_s16le", rate=rate) for rate in (11025, 22050, 44100, 48000, 192000)},
    "mu-law.wav": coded("pcm_mulaw", rate=8000),
    "a-law.wav": coded("pcm_alaw", rate=8000),
    "gsm.wav": gsm,
    "both-sides.wav": changed(columns(1, 1)),
    "one-side-silent.wav": changed(columns(0, 1)),
    "surround.wav": changed(columns(0, 0, 1, 0, 0, 0)),
    "quiet.wav": coded("pcm_s16le", change=lambda x: x * 10 ** (-30 / 20)),
    "clipped.wav": changed(lambda x: (3 * x / np.abs(x).max()).clip(-1, 1)),
    "dc-offset.wav": changed(lambda x: x + 0.2),
    "10:30 call.wav": coded("pcm_s16le"),
    "张伟 100%d.wav": coded("pcm_s16le"),
}
SAME_ANSWER = SAME_WAVEFORM | {
    "upsampled-telephone.wav": upsampled_telephone,
    "zeros-inside.wav": changed(lambda x: np.insert(x, len(x) // 2, np.zeros(16000))),
    "silence-around.wav": changed(lambda x: np.pad(x, 30 * 16000)),
    "truncated.wav": truncated(coded("pcm_s16le")),
    "truncated.flac": truncated(coded("flac", "flac")),
    "truncated.mp3": truncated(coded("libmp3lame", "mp3")),
    "truncated.opus": truncated(coded("libopus", "ogg", 48000)),
}

ARRAYS = {
    "float32": lambda s: (s.samples, s.rate),
    "float64-44100": lambda s: (s.at(44100).samples.astype(np.float64), 44100),
    "int16": lambda s: (int16(s.samples), s.rate),
    "int16-stereo-48000": lambda s: (int16(columns(1, 1)(s.at(48000).samples)), 48000),
    "int32": lambda s: (int16(s.samples).astype(np.int32) << 16, s.rate),
    "uint8": lambda s: (np.rint(s.samples * 128 + 128).clip(0, 255).astype(np.uint8), s.rate),
}

# These decode, and must then be found to hold no speech, or too little.
NO_SPEECH = {
    "silence.wav": changed(np.zeros_like),
    "hum.wav": changed(lambda x: 0.2 * np.sin(2 * np.pi * 50 * np.arange(len(x)) / 16000)),
    "steady-noise.wav": changed(lambda x: np.random.default_rng(0).normal(0, 0.05, len(x))),
    "too-short.wav": changed(lambda x: loudest(x, 2400)),
}
# The decoder refuses these: name -> (writer, part of the message).
UNDECODABLE = {
    "nan.wav": (changed(lambda x: np.append(x, np.nan)), "NaN"),
    "infinite.wav": (changed(lambda x: np.append(x, np.inf)), "infinite"),
    "empty.wav": (edited(lambda b: b""), "empty"),
    "header-only.wav": (edited(lambda b: b[:44]), "no samples"),
    "missing.wav": (lambda path, sound: None, "no such file"),
    "text.wav": (edited(lambda b: b"Minutes of the meeting\n" * 50), "not audio"),
    "silent-video.mp4": (silent_video, "no sound"),
    "cancelling.wav": (changed(columns(1, -1)), "--channel"),
    "playlist.m3u8": (
        playlist("#EXTM3U\n#EXT-X-TARGETDURATION:9\n#EXTINF:5,\n{}\n#EXT-X-ENDLIST\n"),
        "playlist",
    ),
    "concat.wav": (playlist("ffconcat version 1.0\nfile {}\n"), "playlist"),
    "25-hours.flac": (too_long, "24 hours"),
    "65-channels.wav": (edited(lambda b: wav_bytes(bytes(130_000), 16000, 65)), "64"),
    "1-megahertz.wav": (edited(lambda b: wav_bytes(b[44:], 1_000_000)), "768 kHz"),
}
REFUSED = NO_SPEECH | {name: writer for name, (writer, _) in UNDECODABLE.items()}


def make(name, sound, folder):
    path = folder / name
    (SAME_ANSWER | REFUSED)[name](path, sound)
    return path
