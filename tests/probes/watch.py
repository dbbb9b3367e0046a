"""A World whose rounds are real: its plans go to a Client, and what that sees comes back."""

from llm_health.detectors.probe_record import failures


class Watch:
    def __init__(self, world, client):
        self.world, self.client = world, client

    def rounds(self, count=4):
        """The state of the target `chat` after so many, and then each of its route findings."""
        world, client = self.world, self.client
        case = world.case("chat")
        for _ in range(count):
            world.wait(world.settings.probe.interval, step=60)
            client.target = case.target
            round_ = client.round(case.plan, retry=case.record.confirming)
            if failed := failures(round_):
                case.record.diagnosis = client.diagnose(failed[0])
            world.evaluator.note_round(case, case.record, round_._replace(at=world.now))
            world.judge()
        return case.verdict.serving, *(f"{f.severity} {f.reason}" for f in filter(None, [self.finding]))

    @property
    def finding(self):
        return self.world.verdict("chat").route_finding
