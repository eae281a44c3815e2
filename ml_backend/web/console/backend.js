import { forManagers } from "./wording.js";

export class LoggedOut extends Error {}
export class NotAllowed extends Error {}

export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

export async function send(method, path, body, options = {}) {
  const isForm = body instanceof FormData, isFile = body instanceof Blob;
  const headers = { "X-Aicl-Console": "1", ...(!isForm && { "Content-Type": isFile ? "application/octet-stream" : "application/json" }) };
  const reply = await fetch(path, { method, headers, body: isForm || isFile ? body : JSON.stringify(body), ...options }).catch(() => {
    throw new Error("The backend cannot be reached.");
  });
  if (reply.ok) return reply;
  const { detail } = await reply.json().catch(() => ({ detail: `The backend answered ${reply.status}. See its log.` }));
  throw new ({ 401: LoggedOut, 403: NotAllowed }[reply.status] ?? Error)(forManagers(detail));
}

export const call = async (...request) => (await send(...request)).json();

/** Have the browser save a file under that name, which is returned. */
export function download(blob, name) {
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(blob), download: name });
  link.click();
  URL.revokeObjectURL(link.href);
  return name;
}

export class Project {
  constructor(id) {
    this.id = id;
    this.path = `api/projects/${id}`;
    this.url = "";
  }

  call = (method, path = "", body) => call(method, this.path + path, body);

  taskUrl = (task) => `${this.url}?task=${task}`;
  thumbnail = (task) => `${this.path}/thumbnails/${task}`;

  /** Open the grid on those tasks. `notes` has a caption for some of them, by task. */
  openInGrid(title, tasks, notes = {}) {
    sessionStorage.setItem("selection", JSON.stringify({ project: this.id, title, tasks, notes }));
    location.assign(`grid.html?project=${this.id}&selection`);
  }

  /** Wait until the backend has read what Label Studio holds now or, if `wholly`, has done all that follows from it. */
  async catchUp(wholly = false) {
    const ticket = await this.call("POST", "/sync");
    await this.#until((status) => {
      const error = wholly ? status.errors[0] : status.jobs.sync.error;
      if (error || (wholly && !status.connected)) throw new Error(forManagers(error ?? status.next_step));
      return (wholly ? status.settled : status.jobs.sync.finished) >= ticket;
    });
  }

  /** Start a job and return its result. */
  async run(lane, path, body) {
    const ticket = await this.call("POST", path, body);
    const { jobs } = await this.#until(({ jobs }) => jobs[lane].finished >= ticket || !jobs[lane].busy);
    if (jobs[lane].error || !jobs[lane].result) throw new Error(forManagers(jobs[lane].error ?? "It was cancelled."));
    return jobs[lane].result;
  }

  async #until(isDone) {
    for (;; await pause(300)) {
      const status = await this.call("GET");
      if (isDone(status)) return status;
    }
  }
}
