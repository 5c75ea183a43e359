// Draws a picture and its masks on a canvas.

const COLOURS = [
  "#ffb000",
  "#35c4f0",
  "#ff6f91",
  "#5fd068",
  "#b18cff",
  "#ff8345",
  "#2fd6b5",
  "#f2e14c",
  "#7c9dff",
  "#f08ae6",
];
const LEAST_SIDE = 800; // A smaller picture is enlarged, so that the numbers are sharp.
const MOST_SIDE = 4096; // Phones refuse a larger canvas.

export const colourOf = (number) => COLOURS[(number - 1) % COLOURS.length];

/** COCO writes a length five bits to a character, signed, and from the fourth on less the one two before it. */
function runLengths(counts) {
  const runs = [];
  let value = 0;
  let weight = 1;
  for (const character of counts) {
    const code = character.charCodeAt(0) - 48;
    value += (code & 31) * weight;
    weight *= 32;
    if (code & 32) continue;
    if (code & 16) value -= weight;
    runs.push(runs.length > 2 ? value + runs.at(-2) : value);
    [value, weight] = [0, 1];
  }
  return runs;
}

/** Runs go down the columns, and every second one is inside. The anchor is the middle of the longest stroke. */
export function shapeOf({ size: [height], counts }) {
  const path = new Path2D();
  let anchor = { length: 0 };
  let at = 0;
  runLengths(counts).forEach((run, i) => {
    const end = at + run;
    while (i % 2 && at < end) {
      const [x, y] = [Math.floor(at / height), at % height];
      const length = Math.min(end - at, height - y);
      path.rect(x, y, 1, length);
      if (length > anchor.length) anchor = { x: x + 0.5, y: y + length / 2, length };
      at += length;
    }
    at = end;
  });
  return { path, anchor };
}

/** As near to (x, y) as the canvas and the centres that are `taken` allow. */
function freeCentre({ width, height }, radius, x, y, taken) {
  const inside = (value, side) => Math.max(radius, Math.min(value, side - radius));
  const isFree = ([u, v]) => taken.every((other) => Math.hypot(other[0] - u, other[1] - v) >= 2 * radius);
  const spiral = Array.from({ length: 60 }, (_, turn) => {
    const reach = radius * Math.sqrt(turn);
    return [inside(x + reach * Math.cos(turn), width), inside(y + reach * Math.sin(turn), height)];
  });
  return spiral.find(isFree) ?? spiral[0];
}

function drawNumber(context, number, centre, radius) {
  Object.assign(context, {
    fillStyle: colourOf(number),
    lineWidth: radius / 10,
    textAlign: "center",
    textBaseline: "middle",
  });
  context.beginPath();
  context.arc(...centre, radius, 0, 2 * Math.PI);
  context.fill();
  context.stroke();
  Object.assign(context, { fillStyle: "#000", font: `bold ${radius * 1.1}px sans-serif` });
  context.fillText(number, ...centre);
}

/** With no `picture` the masks lie on grey. Each mask has a `number`, and what `shapeOf` gives. */
export function drawOverlay(canvas, { width, height }, picture, masks, isNumbered) {
  const side = Math.max(width, height);
  const scale = side > MOST_SIDE ? MOST_SIDE / side : Math.ceil(LEAST_SIDE / side);
  Object.assign(canvas, { width: Math.ceil(width * scale), height: Math.ceil(height * scale) });
  const context = canvas.getContext("2d");
  context.save();
  context.scale(scale, scale);
  context.fillStyle = "#555";
  if (picture) context.drawImage(picture, 0, 0, width, height);
  else context.fillRect(0, 0, width, height);
  context.globalAlpha = 0.55;
  for (const { number, path } of masks) {
    context.fillStyle = colourOf(number);
    context.fill(path);
  }
  context.restore();
  const radius = (side * scale) / 48;
  const taken = [];
  for (const { number, anchor } of masks) {
    if (!isNumbered || !anchor.length) continue;
    taken.push(freeCentre(canvas, radius, anchor.x * scale, anchor.y * scale, taken));
    drawNumber(context, number, taken.at(-1), radius);
  }
}
