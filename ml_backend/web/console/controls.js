import { download, send } from "./backend.js";
import { $, count, el, fill, isEdited, onSubmit, percent, render, saveSettings, table } from "./dom.js";

export function setUpControls(project) {
  const save = (form, changes) => saveSettings(project, form, changes);

  onSubmit($("#retry"), async () => (await project.call("POST", "/retry"), "Trying again."));
  onSubmit($("#budget"), (button, { budget }) => save($("#budget"), {
    ...(isEdited(budget) && { budget: budget.value.trim() || null }),
    ...(button.name === "now" && { preannotate_now: true }),
  }));
  onSubmit($("#descriptions"), () => {
    const edited = [...$("#descriptions").querySelectorAll("input")].filter(isEdited);
    return save($("#descriptions"), { descriptions: Object.fromEntries(edited.map((input) => [input.dataset.name, input.value.trim()])) });
  });

  onSubmit($("#lmm"), async (button, { share, spend_cap, request_cap }) => {
    const changes = {
      ...(isEdited(share) && { lmm_share: share.value / 100 }),
      ...(isEdited(spend_cap) && { spend_cap: spend_cap.value }),
      ...(isEdited(request_cap) && { request_cap: request_cap.value }),
    };
    const sendsMore = [share, spend_cap, request_cap].some((input) => +input.value > +input.defaultValue);
    const priced = button.name === "confirm" && button.value === JSON.stringify(changes);
    const canSend = $("#lmm").dataset.hasWork === "true" && +share.value > 0;
    if (button.name !== "dry" && (priced || !sendsMore || !canSend)) return save($("#lmm"), changes);
    await project.catchUp();
    const { summary, prompt } = await project.run("dry_run", "/dry-run", changes);
    if (button.name === "dry") return [`${summary} Nothing was sent.`, prompt.length > 0 && el("pre", {}, prompt.join("\n"))];
    return [el("p", {}, `Not saved yet. It would take ${summary}`), el("button", { name: "confirm", value: JSON.stringify(changes) }, "Save and send")];
  });

  onSubmit($("#certify"), async ({ name }, { error, confidence }) => {
    if (name === "cancel") return await project.call("DELETE", "/audit"), "Cancelled.";
    await project.catchUp(true);
    const request = { error: error.value / 100, confidence: confidence.value / 100, dry_run: name === "plan" };
    return (await project.call("POST", "/audit", request)).summary;
  });

  onSubmit($("#train"), async ({ name, value }, { depth }) => {
    if (name === "cancel") return await project.call("DELETE", "/training"), "Cancelling.";
    if (name === "use") return `Version ${await project.call("POST", `/rollback?number=${value}`)} is in use.`;
    await project.catchUp();
    const { version, repeated } = await project.run("train", `/training${depth.value && `?depth=${depth.value}`}`);
    if (repeated) return `These examples have been trained on already, as version ${version.number}.`;
    return `Version ${version.number} ${version.accepted ? "is no worse, and is now in use" : "is worse, and is not used"}.`;
  });

  onSubmit($("#export"), async (_, { kind, source, min_score, certified, probabilities }) => {
    const filters = [
      ...source.value.split(",").map((name) => ["source", name]),
      ["min_score", min_score.value],
      ["certified", certified.checked],
      ["probabilities", probabilities.checked],
    ];
    await project.catchUp();
    const reply = await send("GET", `${project.path}/export/${kind.value}?${new URLSearchParams(filters.filter(([, value]) => value))}`);
    return `Downloaded ${await download(reply, `project-${project.id}.${kind.value}`)}: ${reply.headers.get("X-Aicl-Summary")}`;
  });

  onSubmit($("#load"), async (_, { table: { files: [file] } }) => {
    await project.catchUp();
    const { loaded, already_there, left_out } = await project.run("load", `/labels?name=${encodeURIComponent(file.name)}`, file);
    const causes = Object.entries(left_out).map(([cause, rows]) => `Left out, ${cause}:\n${rows.join("\n")}`);
    return [`Loaded ${count(loaded)} labels; ${count(already_there)} were there already.`, causes.length > 0 && el("pre", {}, causes.join("\n\n"))];
  });
}

/** A field that someone has edited keeps what they typed, since only its default changes. */
export function showControls(status, settings, classes, { versions, in_use: inUse }) {
  const { budget } = $("#budget").elements, { share, spend_cap, request_cap } = $("#lmm").elements;
  budget.defaultValue = settings.budget ?? "";
  share.defaultValue = +(100 * settings.lmm_share).toFixed(4);
  spend_cap.defaultValue = settings.spend_cap;
  request_cap.defaultValue = settings.request_cap;
  request_cap.parentElement.hidden = status.lmm?.request_cap == null;
  spend_cap.parentElement.hidden = !request_cap.parentElement.hidden;
  fill($("#lmm .hint"), status.lmm
    ? `The least certain share of the tasks goes to ${status.lmm.model}.`
    : "No LMM is set on the server, so no image leaves it. A dry run prices Gemini.");
  $("#budget").elements.now.hidden = status.preannotation.covers_all;
  $("#lmm").dataset.hasWork = Boolean(status.lmm && status.tasks);

  const auditing = status.audits.at(-1)?.state === "running", { plan, start, cancel } = $("#certify").elements;
  [plan.hidden, start.hidden, cancel.hidden] = [auditing, auditing, !auditing];
  $("#train").elements.cancel.hidden = !status.jobs.train?.busy;

  render($("#descriptions .scroll"), classes, () => classes.map(([name, value]) => el("label", {}, name, el("input", { "data-name": name, value }))));
  render($("#versions"), [versions, inUse], () => {
    const use = (number) => (number === inUse ? "in use" : el("button", { name: "use", value: number, class: "quiet" }, "Use"));
    const rows = versions.map(({ number, depth, before, after, accepted }) => [
      `${number} ${depth}`,
      ...["vote", "nearest"].map((name) => `${percent(before[name])} → ${percent(after[name])}`),
      accepted ? use(number) : "rejected",
    ]);
    return [rows.length > 0 && table(["Version", "Vote", "Nearest", ""], [["0 pretrained", "", "", use(0)], ...rows])];
  });
}
