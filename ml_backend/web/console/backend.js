export class LoggedOut extends Error {}

export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

export async function send(method, path, body) {
  const isFile = body instanceof Blob;
  const headers = { "X-Aicl-Console": "1", "Content-Type": isFile ? "text/csv" : "application/json" };
  const reply = await fetch(path, { method, headers, body: isFile ? body : JSON.stringify(body) }).catch(() => {
    throw new Error("The backend cannot be reached.");
  });
  if (reply.ok) return reply;
  const { detail } = await reply.json().catch(() => ({ detail: `The backend answered ${reply.status}. See its log.` }));
  throw reply.status === 401 ? new LoggedOut(detail) : new Error(detail);
}

/** Have the browser save a reply under that name, which is returned. */
export async function download(reply, name) {
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(await reply.blob()), download: name });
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

  async call(method, path = "", body) {
    return (await send(method, this.path + path, body)).json();
  }

  taskUrl = (task) => `${this.url}?task=${task}`;
  thumbnail = (task) => `${this.path}/thumbnails/${task}`;

  /** Wait until the backend has read what Label Studio holds now or, if `wholly`, has done all that follows from it. */
  async catchUp(wholly = false) {
    const ticket = await this.call("POST", "/sync");
    await this.#until((status) => {
      const error = wholly ? status.errors[0] : status.jobs.sync.error;
      if (error || !status.connected) throw new Error(error ?? status.next_step);
      return (wholly ? status.settled : status.jobs.sync.finished) >= ticket;
    });
  }

  /** Start a job and return its result. */
  async run(lane, path, body) {
    const ticket = await this.call("POST", path, body);
    const { jobs } = await this.#until(({ jobs }) => jobs[lane].finished >= ticket || !jobs[lane].busy);
    if (jobs[lane].error || !jobs[lane].result) throw new Error(jobs[lane].error ?? "It was cancelled.");
    return jobs[lane].result;
  }

  async #until(isDone) {
    for (;; await pause(300)) {
      const status = await this.call("GET");
      if (isDone(status)) return status;
    }
  }
}
