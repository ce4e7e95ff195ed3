// Numbers and times, as people read them.

const twoDigits = (number) => `${number}`.padStart(2, "0");

export function duration(seconds) {
  const whole = Math.round(seconds);
  if (seconds < 9.95) return `${seconds ? seconds.toFixed(1) : 0} s`;
  if (whole < 60) return `${whole} s`;
  if (whole < 3600) return `${Math.floor(whole / 60)} min ${whole % 60} s`;
  return `${Math.floor(whole / 3600)} h ${Math.floor(whole / 60) % 60} min`;
}

/** A place in a video. */
export const position = (seconds) =>
  `${Math.floor(seconds / 60)}:${twoDigits(Math.floor(seconds % 60))}`;

/** The local date as YYYY-MM-DD. */
export const dayOf = (date) =>
  `${date.getFullYear()}-${twoDigits(date.getMonth() + 1)}-${twoDigits(date.getDate())}`;

/** The local time, with the date unless that is today's. */
export function moment(time) {
  const date = new Date(time);
  const dateStyle = dayOf(date) === dayOf(new Date()) ? undefined : "medium";
  return date.toLocaleString([], { dateStyle, timeStyle: "medium" });
}

export const counted = (count, noun) =>
  `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;

/** The server's messages begin in lower case, and have no full stop. */
export const sentence = (text) =>
  text.replace(/^./, (first) => first.toUpperCase()).replace(/[^.?…]$/, "$&.");

/** A summary's seconds in each zone and on each target, where there are any. */
export function places({ zones = {}, targets = {} }) {
  const told = (seconds, verb) =>
    Object.entries(seconds).flatMap(([name, spent]) =>
      spent ? `${duration(spent)} ${verb} ${name}` : [],
    );
  return [...told(zones, "in"), ...told(targets, "looking at")];
}
