"""The one person whom a recording stands for when it is compared or embedded."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields

from earmark.audio import Sound
from earmark.corpus import Recording
from earmark.diarization import Span, Voice
from earmark.recognition.excerpts import excerpts, shortened
from earmark.recognition.main_voice import describe, main_spans


@dataclass(frozen=True)
class MainVoice(Recording):
    """The `spans` of a recording in which its main voice speaks alone. `note` tells the user so."""

    spans: Sequence[Span] = field(kw_only=True)
    note: str = field(kw_only=True)

    @classmethod
    def of(cls, recording: Recording, voices: Sequence[Voice]) -> "MainVoice":
        """From a recording's voices, of which the first speaks most."""
        used = describe(recording, voices[:1])
        note = f"{recording.name} holds {len(voices)} voices, and only the one that speaks most was used ({used})."
        labels = {label.name: getattr(recording, label.name) for label in fields(Recording)}
        return cls(**labels, spans=shortened(main_spans(voices)), note=note)

    def blocks(self) -> Iterator[Sound]:
        """The audio of the spans in which the main voice speaks."""
        return excerpts(super().blocks(), self.spans)
