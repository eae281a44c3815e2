import { $, askFirst, count, counted, el, fill, hint, isEdited, onSubmit, percent, render, saveSettings, table } from "./dom.js";
import { forManagers } from "./wording.js";

export function setUpControls(project) {
  const save = (form, changes) => saveSettings(project, form, changes);

  onSubmit($("#retry"), async () => (await project.call("POST", "/retry"), "Trying again."));
  onSubmit($("#budget"), async ({ name, value }, { budget }) => {
    if (name === "default") return save($("#budget"), { budget: null });
    if (name === "later") return await project.call("PATCH", "/settings", { preannotate_now: false }), "The early suggestions are being taken back.";
    const typed = budget.value.trim(), changes = isEdited(budget) ? { budget: typed } : {};
    if (!typed && (name !== "now" || isEdited(budget))) throw new Error("Type a count such as 70, or a percentage such as 10%.");
    const { tasks, labelling } = await project.call("GET");
    const labels = Math.min(typed.endsWith("%") ? Math.ceil((tasks * parseFloat(typed.replace(",", "."))) / 100) : +typed, tasks);
    const dearer = isEdited(budget) && labels > Math.max(labelling.budget, labelling.labelled);
    if (dearer && value !== typed) {
      return askFirst(`Not saved yet. Experts would be asked for ${counted(labels - labelling.labelled, "more label")}.`, "Save the budget", name, typed);
    }
    if (name !== "now") return save($("#budget"), changes);
    await save($("#budget"), { ...changes, preannotate_now: true });
    return "Suggestions are being written, from the labels so far. The picks stay blank, and an LMM waits for your approval.";
  });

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
    return askFirst(`Not saved yet. It would take ${summary}`, "Save and send", "confirm", JSON.stringify(changes));
  });

  onSubmit($("#certify"), async ({ name, value }, { error, confidence }) => {
    if (name === "stop") {
      return askFirst("Its labels stay, but prove nothing. If it has any, the next audit has to be larger.", "Yes, cancel the audit", "cancel");
    }
    if (name === "cancel") return await project.call("DELETE", "/audit"), "Cancelled.";
    await project.catchUp(true);
    const request = { error: error.value / 100, confidence: confidence.value / 100 }, priced = value === JSON.stringify(request);
    const { summary } = await project.call("POST", "/audit", { ...request, dry_run: !priced });
    return priced ? `Started. ${summary}` : askFirst(`Not started yet. ${summary}`, "Start audit", "start", JSON.stringify(request));
  });

  onSubmit($("#train"), async ({ name, value }, { depth }) => {
    if (name === "cancel") return await project.call("DELETE", "/training"), "Cancelling.";
    if (name === "use") return `Version ${await project.call("POST", `/rollback?number=${value}`)} is in use.`;
    await project.catchUp();
    const { version, repeated } = await project.run("train", `/training${depth.value && `?depth=${depth.value}`}`);
    if (repeated) return `These examples have been trained on already, as version ${version.number}.`;
    return `Version ${version.number} ${version.accepted ? "is no worse, and is now in use" : "is worse, and is not used"}.`;
  });

  onSubmit($("#load"), async (_, { table: { files: [file] } }) => {
    await project.catchUp();
    const { loaded, already_there, left_out, notes } = await project.run("load", `/labels?name=${encodeURIComponent(file.name)}`, file);
    const causes = Object.entries(left_out).map(([cause, rows]) => `Left out, ${cause}:\n${rows.join("\n")}`);
    return [`Loaded ${count(loaded)} labels; ${count(already_there)} were there already. ${notes.map(forManagers).join(" ")}`, causes.length > 0 && el("pre", {}, causes.join("\n\n"))];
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
    : "No LMM is set on the server, so no image leaves it. The price shown is that of Gemini.");
  const { now, later, default: useDefault } = $("#budget").elements, spent = status.labelling.labelled >= status.labelling.budget;
  budget.placeholder = `${count(status.labelling.budget)} by default`;
  [now.hidden, later.hidden] = [status.preannotation.covers_all, spent || !settings.preannotate_now];
  useDefault.hidden = settings.budget === null;
  $("#lmm").dataset.hasWork = Boolean(status.lmm && status.tasks);

  const auditing = status.audits.at(-1)?.state === "running", { plan, stop } = $("#certify").elements;
  [plan.hidden, stop.hidden] = [auditing, !auditing];
  $("#train").elements.cancel.hidden = !status.jobs.train?.busy;

  render($("#descriptions .scroll"), classes, () => classes.map(([name, value]) => el("label", {}, name, el("input", { "data-name": name, value }))));
  render($("#versions"), [versions, inUse], () => {
    const use = (number) => (number === inUse ? "in use" : el("button", { name: "use", value: number, class: "quiet" }, "Use"));
    const rows = versions.map(({ number, depth, before, after, accepted }) => [
      `${number} ${depth}`,
      ...["vote", "nearest"].map((name) => `${percent(before[name])} → ${percent(after[name])}`),
      accepted ? use(number) : "rejected",
    ]);
    return rows.length === 0 ? [] : [
      table(["Version", "Suggestions", "Search", ""], [["0 pretrained", "", "", use(0)], ...rows]),
      hint("On labelled images that were kept out of training, before and after: how often the suggestion was right, and how often the most similar example had the same label."),
    ];
  });
}
