"""What no recording may exceed."""

from earmark.errors import AudioError

MAX_HOURS = 24
MAX_CHANNELS = 64
MIN_RATE, MAX_RATE = 1_000, 768_000
MAX_GAP_HOURS, MAX_GAP_RATIO = 1, 10


def check_limits(rate: int, channels: int, seconds: float) -> None:
    """Raise `AudioError` if a recording's rate, channels or length is past a limit."""
    if not MIN_RATE <= rate <= MAX_RATE:
        raise AudioError(f"the sample rate is {rate} Hz; resample it to between 1 kHz and 768 kHz")
    if channels > MAX_CHANNELS:
        raise AudioError(f"it has {channels} channels and the limit is {MAX_CHANNELS}; export fewer")
    if seconds > MAX_HOURS * 3600:
        raise AudioError(f"it lasts over {MAX_HOURS} hours, which is the limit; split it into shorter files")


def check_gaps(silence: float, sound: float) -> None:
    """Raise `AudioError` if timestamps ask for so many seconds of silence that a tiny file would become a long job."""
    if silence > MAX_GAP_HOURS * 3600 + MAX_GAP_RATIO * sound:
        raise AudioError(
            f"its timestamps leave {silence / 3600:.1f} hours without sound, and the limit is {MAX_GAP_HOURS} hour "
            f"plus {MAX_GAP_RATIO} times the sound so far; export it again, as WAV or FLAC"
        )
