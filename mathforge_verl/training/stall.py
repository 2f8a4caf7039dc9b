"""Notices a run whose steps have stopped teaching it anything."""

from dataclasses import dataclass, field

LIMIT = 20
CUT_OFF_LIMIT = 5


@dataclass
class Stall:
    max_cut_off_share: float
    accuracies: list[float] = field(default_factory=list)  # of the steps since the last update
    cut_off_steps: int = 0

    def record(self, update_skipped: bool, accuracy: float, cut_off_share: float) -> None:
        self.accuracies = [*self.accuracies, accuracy] if update_skipped else []
        self.cut_off_steps = self.cut_off_steps + 1 if cut_off_share > self.max_cut_off_share else 0

    def reason_to_stop(self) -> str | None:
        if self.cut_off_steps >= CUT_OFF_LIMIT:
            return (
                f"Stopped after {CUT_OFF_LIMIT} steps in a row in which over {self.max_cut_off_share:.0%} of the "
                "responses were cut off. Raise data.max_response_length, set prompt.thinking=false for a reasoning "
                "model, or name the model's end token in prompt.stop. To go on as it is, set max_cut_off_share=1."
            )
        if len(self.accuracies) < LIMIT:
            return None
        accuracy = sum(self.accuracies) / len(self.accuracies)
        return f"Stopped after {LIMIT} steps in a row with no advantage to learn from: {why_silent(accuracy)}."


def why_silent(accuracy: float) -> str:
    if accuracy == 0:
        return (
            "the answers were all wrong. Use easier questions, raise data.max_response_length if responses are "
            "cut off, or set grading.last_number=true if the model marks no answer"
        )
    if accuracy == 1:
        return "the answers were all right. Use harder questions"
    return (
        f"nearly every question's answers were all wrong or all right ({accuracy:.0%} right). Use questions of "
        "middling difficulty, or raise actor_rollout_ref.rollout.n or its temperature"
    )
