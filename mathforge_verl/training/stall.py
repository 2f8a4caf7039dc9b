"""Notices a run whose steps have stopped teaching it anything."""

LIMIT = 20


class Stall:
    def __init__(self) -> None:
        self._accuracies: list[float] = []  # of the steps since the last update

    def record(self, update_skipped: bool, accuracy: float) -> None:
        self._accuracies = [*self._accuracies, accuracy] if update_skipped else []

    @property
    def reached(self) -> bool:
        return len(self._accuracies) >= LIMIT

    def explain(self) -> str:
        accuracy = sum(self._accuracies) / len(self._accuracies)
        if accuracy == 0:
            cause = (
                "the answers were all wrong. Use easier questions, raise data.max_response_length if responses are "
                "cut off, or set grading.last_number=true if the model marks no answer"
            )
        elif accuracy == 1:
            cause = "the answers were all right. Use harder questions"
        else:
            cause = (
                f"each question's answers were all wrong or all right ({accuracy:.0%} right). Use questions of "
                "middling difficulty, or raise actor_rollout_ref.rollout.n or its temperature"
            )
        return f"Stopped after {LIMIT} steps in a row with no advantage to learn from: {cause}."
