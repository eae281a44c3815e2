// The first page: the connected projects, Label Studio's others, and making a new one.

import { call } from "./backend.js";
import { $, el, hint, onSubmit, render } from "./dom.js";
import { createProject } from "./importing.js";
import { FolderField, upload } from "./uploads.js";
import { forManagers } from "./wording.js";

/** With an LMM on the server, a project would start to spend by itself. It waits until a manager has seen the price. */
const spendingNothing = async () => ((await call("GET", "api/grid/")).has_lmm ? { lmm_share: 0 } : {});
const targetIn = ({ target }) => (target.value ? `${target.value}%` : null);

export function setUpProjects() {
  const form = $("#new-project"), { title, classes } = form.elements;
  let made = null;
  const folder = new FolderField(form, (name) => (title.value ||= name));
  onSubmit(form, async (_, fields) => {
    const files = folder.chosen(), names = classes.value.split(/[,;\n]/).map((name) => name.trim()).filter(Boolean);
    // After a failure, pressing the button again carries on in the same project.
    made ??= await createProject({ title: title.value.trim(), classes: names, multiple: fields.multiple.checked, target: targetIn(fields) });
    await call("PATCH", `api/projects/${made.project}/settings`, await spendingNothing());
    const { skipped, summary } = await upload(made.project, files, form);
    if (skipped.length === 0) location.assign(`?project=${made.project}`);
    return [summary, el("a", { class: "button", href: `?project=${made.project}` }, "Go to the project")];
  });
  onSubmit($("#connect"), async (_, fields) => {
    await call("POST", `api/projects/${fields.project.value}/connect`, { target: targetIn(fields), ...(await spendingNothing()) });
    location.assign(`?project=${fields.project.value}`);
  });
}

export async function showProjects() {
  const statuses = await call("GET", "api/projects/");
  render($("#connected"), statuses.map(({ project, title, next_step }) => [project, title, next_step]), (rows) => [
    rows.map(([project, title, next]) => el("a", { class: "card project", href: `?project=${project}` },
      el("strong", {}, title || `Project ${project}`), hint(forManagers(next)))),
    rows.length === 0 && hint("There is none yet. Make one from a folder of images, or connect one that Label Studio has."),
  ]);
  $("#projects").hidden = false;
  const others = await call("GET", "api/projects/unconnected");
  render($("#connect").elements.project, others, () => others.map(({ id, title }) => el("option", { value: id }, `${title || "Project"} (${id})`)));
  $("#connect fieldset").hidden = others.length === 0;
  $("#no-others").hidden = others.length > 0;
}
