from tests.support.fake_lmm import Gallery, answer
from tests.support.users import DIGIT_CONFIG, Project

EXAMPLES, TASKS = 20, 80


class Scene:
    """A project of digits, the first of which are labelled, and an LMM that can tell which image it is shown."""

    def __init__(self, manager, server, digits, config=DIGIT_CONFIG, **fields):
        self.project, self.server = Project(manager, config, **fields), server
        self.ids = self.project.upload(digits[: EXAMPLES + TASKS])
        self.labelled = {task: self.project.submit(task) for task in self.ids[:EXAMPLES]}
        self._gallery = Gallery([file for file, _ in digits[: EXAMPLES + TASKS]])
        server.seen.clear()
        server.respond = self.rightly

    def tasks_in(self, seen):
        return [self.ids[self._gallery.index(image)] for image in seen.images]

    def rightly(self, seen):
        return answer(self.project.truth[self.tasks_in(seen)[-1]])

    @property
    def asked(self):
        return [self.tasks_in(seen)[-1] for seen in list(self.server.seen)]

    def start(self, aicl, *options):
        aicl("connect", self.project.id, "--budget", EXAMPLES, *options)
        return aicl.wait(self.project)["lmm"]
