// A small area chart of one reading's history.

import { svg } from "./dom.js";
import { amount } from "./words.js";

const height = 100;

/**
 * The seconds that the charts cover: whole minutes, so that a young agent's are not mostly empty.
 * @param {GpuHistory} history
 */
export function spanOf({ ages_seconds: [oldest = 0], step_seconds: step }) {
  // A full history overhangs its last minute by a step or two.
  return 60 * Math.max(1, Math.ceil((oldest - 2 * step) / 60));
}

/**
 * The stretches of known values. What was unknown or not recorded is a gap, and is never bridged.
 * @param {GpuHistory} history
 * @param {Known[]} values
 */
function stretches(history, values) {
  /** @type {{age: number, value: number}[][]} */
  const found = [];
  let previousAge = Infinity;
  history.ages_seconds.forEach((age, index) => {
    const value = values[index] ?? null;
    if (value !== null && previousAge - age > 3 * history.step_seconds) found.push([]);
    if (value !== null) found.at(-1)?.push({ age, value });
    previousAge = value === null ? Infinity : age;
  });
  return found;
}

/**
 * The axis runs from zero to `full`, or to the highest value if that is more.
 * @param {GpuHistory} history
 * @param {Known[]} values
 * @param {import("./words.js").Unit} unit
 * @param {Known} full
 */
export function chart(history, values, unit, full) {
  const span = spanOf(history);
  const known = values.filter((value) => value !== null);
  const top = Math.max(full ?? 0, ...known) || 1;
  const shapes = stretches(history, values).flatMap((points) => {
    const line = points.map(({ age, value }) => `${span - age},${(height * (1 - value / top)).toFixed(1)}`).join(" ");
    const left = span - (points[0]?.age ?? 0);
    return [
      svg("path", { class: "area", d: `M${line}V${height}H${left}Z` }),
      svg("path", { class: "line", d: `M${line}h0` }),
    ];
  });
  const range =
    known.length > 0
      ? `Lowest ${amount(Math.min(...known), unit)}, highest ${amount(Math.max(...known), unit)}`
      : "No history";
  // The margin keeps a line at either end of the axis whole.
  const frame = { viewBox: `0 -3 ${span} ${height + 6}`, preserveAspectRatio: "none" };
  return svg("svg", { class: "chart", role: "img", ...frame }, svg("title", {}, range), ...shapes);
}
