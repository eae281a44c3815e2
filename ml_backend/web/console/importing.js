import { send } from "./backend.js";

const post = async (path, body) => (await send("POST", `api/projects/${path}`, body)).json();

/** Make a project and connect it. `target` is such as "95%", or null. Returns `{project, url}`. */
export function createProject({ title, classes, target, multiple = false }) {
  return post("", { title, classes, multiple, settings: { target } });
}

/**
 * Upload the images among `files`, each a `{path, file}`; the backend says which those are.
 * Returns `{added, already_there, skipped: [{name, cause}]}`.
 */
export async function importFiles(projectId, files, onProgress = () => {}) {
  const offer = { files: files.map(({ path, file }) => ({ path, size: file.size })) };
  const { key, batches } = await post(`${projectId}/imports`, offer);
  const total = batches.flat().length;
  let done = 0;
  for (const batch of batches) {
    onProgress(done, total);
    const form = new FormData();
    for (const place of batch) form.append(place, files[place].file, "file");
    await post(`${projectId}/imports/${key}/files`, form);
    done += batch.length;
  }
  const outcome = await post(`${projectId}/imports/${key}/finish`);
  onProgress(total, total);
  return outcome;
}
