"""A reviewer's tab on the grid, making the requests that its page does."""

import uuid

import httpx


class GridTab:
    def __init__(self, aicl, project, user=None):
        """With no `user`, it is the manager, by password."""
        self.http = httpx.Client(base_url=f"{aicl.url}/console/", headers={"X-Aicl-Console": "1"})
        self._path, self._tab = f"api/grid/{project.id}", uuid.uuid4().hex
        login = {"token": user.token} if user else {"password": aicl("secret").strip()}
        self.http.post("session", json=login).raise_for_status()

    def send(self, method, path, body=None):
        return self.http.request(method, self._path + path, json=body)

    def __call__(self, method, path, body=None):
        reply = self.send(method, path, body)
        assert reply.is_success, reply.text
        return reply.json()

    def open(self, **view):
        """The next page, with its tasks' ids added."""
        page = self("POST", "/pages", {"view": view, "tab": self._tab})
        return page | {"tasks": [tile["task"] for tile in page["tiles"]]}

    def confirm(self, page, given=None, left_out=(), seconds=24):
        """`given` has a class by task, or else the whole answer."""
        answers = {task: {"label": [one]} if isinstance(one, str) else one for task, one in (given or {}).items()}
        body = {"given": answers, "left_out": list(left_out), "seconds": seconds}
        self("POST", f"/pages/{page['id']}/confirmation", body)

    def undo(self, page):
        """The same page, open again."""
        return page | {"id": self("DELETE", f"/pages/{page['id']}/confirmation")}

    def saving(self, page):
        return self("POST", "/progress", [page["id"]])["pages"][0]
