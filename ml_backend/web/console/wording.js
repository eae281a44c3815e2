// The backend's messages also go to terminals and logs, where commands and variables are of use. Here they are not.

const COMMAND = /`aicl |(^|\s)--[a-z]/;
const FOR_THE_OPERATOR = /\b[A-Z]{2,}(_[A-Z]+)+\b(?<=(AICL|LABEL_STUDIO|ML_BLOCK|SSRF|GOOGLE|AWS)_\w+|_API_KEY)|`aicl (serve|worker)/;

/** The message without its sentences that name a command, an option or a variable. */
export function forManagers(message) {
  const parts = message.split(/(?<=[.;])\s+(?=\S)/);
  const kept = parts.filter((part) => !COMMAND.test(part) && !FOR_THE_OPERATOR.test(part));
  if (kept.length === parts.length) return message;
  const advice = parts.some((part) => FOR_THE_OPERATOR.test(part)) ? " Whoever runs the backend can change that." : "";
  return `${kept.join(" ").replace(/[.;]?$/, ".").replace(/^\.$/, "The backend is not set up for this.")}${advice}`;
}
