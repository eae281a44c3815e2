// The labelling config puts the task's image address after the #, then its question and its other images' addresses.
const FIELD_SEPARATOR = "~~~";

const $ = (selector, within = document) => within.querySelector(selector);
const decoded = (text) => new URLSearchParams(`text=${text.replaceAll("+", "%2B").replaceAll("&", "%26")}`).get("text");

function figure({ task, label, question, thumbnails }) {
  const copy = $("template").content.cloneNode(true);
  $(".images", copy).append(...thumbnails.map((src) => Object.assign(new Image(), { src, alt: `Task ${task}` })));
  $("span", copy).textContent = question;
  $("b", copy).textContent = label;
  return copy;
}

async function draw() {
  const { hash } = location, [address, question, ...others] = hash.slice(1).split(FIELD_SEPARATOR);
  Object.assign($("main"), { hidden: true, ariaBusy: true });
  const body = JSON.stringify({ address, question: question ? decoded(question) : null, others });
  const reply = await fetch("content", { method: "POST", headers: { "Content-Type": "application/json" }, body });
  const panel = reply.ok && await reply.json();
  if (hash !== location.hash) return;
  $("main").ariaBusy = false;
  if (!panel) return;

  $("#suggestion b").textContent = panel.suggested;
  $("#suggestion span").textContent = `${Math.round(100 * panel.score)}%`;
  $("#examples > div").replaceChildren(...panel.examples.map(figure));
  $("#lmm b").textContent = panel.lmm_label;
  $("#lmm i").textContent = panel.lmm_reason;
  const parts = { "#finished": panel.finished, "#suggestion": panel.suggested, "#examples": panel.examples.length, "#lmm": panel.lmm_label };
  for (const [id, content] of Object.entries(parts)) $(id).hidden = !content;
  $("main").hidden = !Object.values(parts).some(Boolean);
}

addEventListener("hashchange", draw);
draw();
