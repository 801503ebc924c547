"""What no recording may exceed."""

from earmark.errors import AudioError

MAX_HOURS = 24
MAX_CHANNELS = 64
MIN_RATE, MAX_RATE = 1_000, 768_000


def check_limits(rate: int, channels: int, seconds: float) -> None:
    if not MIN_RATE <= rate <= MAX_RATE:
        raise AudioError(f"the sample rate is {rate} Hz; resample it to between 1 kHz and 768 kHz")
    if channels > MAX_CHANNELS:
        raise AudioError(f"it has {channels} channels and the limit is {MAX_CHANNELS}; export fewer")
    if seconds > MAX_HOURS * 3600:
        raise AudioError(f"it lasts over {MAX_HOURS} hours, which is the limit; split it into shorter files")
