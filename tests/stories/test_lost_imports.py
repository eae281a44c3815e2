"""A bulk import of predictions whose reply is lost, as behind a proxy with a short time-out."""

import httpx
import pytest

from tests.support.drawings import SHAPES, import_shapes
from tests.support.users import Project

TASKS = 1500


@pytest.mark.slow
@pytest.mark.parametrize("lands", [True, False])
def test_it_is_sent_again_only_if_a_slow_label_studio_has_had_its_time(world, aicl, manager, lands):
    project, imports = Project(manager, SHAPES), []
    labelled = import_shapes(project, range(10), labelled=True)
    copies = [task["data"] for task in project.tasks().values()]
    others = project.import_tasks([copies[number % 10] for number in range(TASKS)])

    def proxy(request):
        if request.url.path.endswith("/import/predictions"):
            imports.append(request)
            if len(imports) == 1:
                return httpx.Response(504)
        return world.label_studio(request)

    world.servers[manager.url] = proxy
    aicl("connect", project.id, "--budget", 10)
    for _ in range(20):
        world.sleep(1)
    assert len(imports) == 1
    if lands:
        world.label_studio(imports[0])
    world.sleep(30)
    aicl.wait(project)
    assert (len(imports), project.preannotations(labelled).keys()) == (1 if lands else 2, set(others))
