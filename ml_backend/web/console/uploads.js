// Choosing or dropping a folder of images, and sending it to a project.

import { $, bar, count, counted, el, fill, onSubmit } from "./dom.js";
import { importFiles } from "./importing.js";

/** Every file in or below a dropped entry, with its path from there. */
async function filesOf(entry, path) {
  if (entry.isFile) return [{ path: path || entry.name, file: await new Promise((done, fail) => entry.file(done, fail)) }];
  const reader = entry.createReader(), found = [];
  for (let part; (part = await new Promise((done, fail) => reader.readEntries(done, fail))).length > 0;) {
    found.push(await Promise.all(part.map((child) => filesOf(child, path ? `${path}/${child.name}` : child.name))));
  }
  return found.flat(2);
}

export class FolderField {
  #files = [];

  /** `onChosen` is given the folder's name. */
  constructor(form, onChosen = () => {}) {
    const zone = form.querySelector(".drop"), input = zone.querySelector("input");
    const take = (name, files) => {
      this.#files = files;
      fill(zone.querySelector("span"), `${name}: ${counted(files.length, "file")}`);
      onChosen(name);
    };
    input.addEventListener("change", () => input.files.length > 0 && take(
      input.files[0].webkitRelativePath.split("/")[0],
      [...input.files].map((file) => ({ path: file.webkitRelativePath.replace(/^[^/]*\//, "") || file.name, file })),
    ));
    for (const name of ["dragover", "dragleave", "drop"]) {
      zone.addEventListener(name, (event) => {
        event.preventDefault();
        zone.classList.toggle("over", name === "dragover");
      });
    }
    zone.addEventListener("drop", async ({ dataTransfer }) => {
      const entries = [...dataTransfer.items].map((item) => item.webkitGetAsEntry()).filter(Boolean), single = entries.length === 1;
      if (entries.length === 0) return;
      take(single ? entries[0].name : "Images", (await Promise.all(entries.map((entry) => filesOf(entry, single ? "" : entry.name)))).flat());
    });
  }

  chosen() {
    if (this.#files.length === 0) throw new Error("Drop a folder of images here first, or choose one.");
    return this.#files;
  }
}

/** Shows the progress in the form's output. Returns the skipped files, and a summary to show. */
export async function upload(projectId, files, form) {
  const stay = (event) => event.preventDefault();
  addEventListener("beforeunload", stay);
  try {
    const { added, already_there, skipped } = await importFiles(projectId, files, (done, total) =>
      fill(form.querySelector("output"), `Sending ${count(done)} of ${count(total)}. Keep this page open.`, bar(done / total)));
    return {
      skipped,
      summary: [
        el("p", {}, `Added ${counted(added, "image")}${already_there ? `; ${count(already_there)} were there already` : ""}.`),
        skipped.length > 0 && [el("p", { class: "warning" }, `Skipped ${counted(skipped.length, "file")}:`),
          el("pre", {}, skipped.map(({ name, cause }) => `${name}: ${cause}`).join("\n"))],
      ],
    };
  } finally {
    removeEventListener("beforeunload", stay);
  }
}

export function setUpAddingImages(project) {
  const form = $("#add-images"), folder = new FolderField(form);
  onSubmit(form, async () => (await upload(project.id, folder.chosen(), form)).summary);
}
