// Draws the report's timeline on a canvas, with zooming and panning. timeline.rs writes the data.
// A row has either `spans`, each [begin, end, state, label], or `shares`: for each bin of time,
// the percentage spent in each state. A state is an index into `states`.
const { from, to, states, rows } = JSON.parse(document.getElementById("timeline-data").textContent);
const canvas = document.getElementById("timeline");
const context = canvas.getContext("2d");
const PALETTE = {
  running: "#00785a", firing: "#009e73", delayed: "#56b4e9", switching: "#5b6472", stalled: "#cc79a7",
  ready: "#f0e442", preempted: "#e69f00", blocked: "#d55e00", idle: "#dde1e7",
};
const STATES_WITH_WHITE_TEXT = ["running", "firing", "switching", "blocked"];
const COLOURS = states.map((state) => PALETTE[state]);
const NAME_WIDTH = 170;
const AXIS_HEIGHT = 22;
const ROW_HEIGHT = rows.length > 40 ? 14 : 24;

// The model times at the edges of the plot. They change as the user zooms and drags.
let left = from;
let right = to;

const plotWidth = () => canvas.clientWidth - NAME_WIDTH;
const xOf = (time) => NAME_WIDTH + ((time - left) / (right - left)) * plotWidth();
const timeOf = (x) => left + ((x - NAME_WIDTH) / plotWidth()) * (right - left);
const formatTime = (time) => String(Number(time.toPrecision(10)));

// Draws the visible part of a bar, and returns its width in pixels.
function drawBar(state, begin, end, y, height) {
  const x = Math.max(xOf(begin), NAME_WIDTH);
  const width = Math.min(xOf(end), canvas.clientWidth) - x;
  if (width <= 0) return 0;
  context.fillStyle = COLOURS[state];
  // A wide bar leaves a gap before the next. A very narrow one is widened so that it shows.
  context.fillRect(x, y, width > 5 ? width - 0.6 : Math.max(width, 0.3), height);
  return width;
}

function drawRow({ name, spans = [], shares = [] }, top) {
  const middle = top + ROW_HEIGHT / 2;
  context.fillStyle = "#1c2330";
  context.fillText(name, 0, middle, NAME_WIDTH - 8);
  for (const [begin, end, state, label] of spans) {
    const width = drawBar(state, begin, end, top + 1, ROW_HEIGHT - 2);
    const labelFits = width > 7 * label.length + 8;
    if (labelFits) {
      context.fillStyle = STATES_WITH_WHITE_TEXT.includes(states[state]) ? "white" : "#1c2330";
      context.fillText(label, Math.max(xOf(begin), NAME_WIDTH) + 4, middle);
    }
  }
  const binLength = (to - from) / shares.length;
  shares.forEach((bin, index) => {
    let y = top + 1;
    bin.forEach((share, state) => {
      const height = (share / 100) * (ROW_HEIGHT - 2);
      // Each bin overlaps the next by half, so that no seam shows between them.
      if (share) drawBar(state, from + index * binLength, from + (index + 1.5) * binLength, y, height);
      y += height;
    });
  });
}

// The ticks are 1, 2 or 5 times a power of ten apart.
function drawAxis() {
  const decade = 10 ** Math.floor(Math.log10((right - left) / 4));
  const step = decade * ([1, 2, 5].find((factor) => (right - left) / (decade * factor) < 10) ?? 10);
  context.fillStyle = "#5b6472";
  for (let tick = 0; tick < 12; tick++) {
    const time = (Math.ceil(left / step) + tick) * step;
    context.fillRect(xOf(time), 4, 1, AXIS_HEIGHT - 4);
    context.fillText(formatTime(time), xOf(time) + 4, 10);
  }
}

function draw() {
  const height = AXIS_HEIGHT + ROW_HEIGHT * rows.length;
  canvas.style.height = `${height}px`;
  // Setting the size also clears the canvas and resets the context.
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = "12px system-ui, sans-serif";
  context.textBaseline = "middle";
  drawAxis();
  rows.forEach((row, index) => drawRow(row, AXIS_HEIGHT + ROW_HEIGHT * index));
  // Tests read the visible range from here.
  canvas.dataset.view = `${left} ${right}`;
}

// Shows a range of time, kept within the run and long enough for a float to resolve.
function showRange(begin, length) {
  length = Math.min(Math.max(length, Math.abs(to) * 1e-12), to - from);
  left = Math.min(Math.max(begin, from), to - length);
  right = left + length;
  draw();
}

// What a row was doing at a time, in words.
function describe({ name, spans, shares }, time) {
  const span = spans?.find(([begin, end]) => begin <= time && time < end);
  if (span) {
    const [begin, end, state, label] = span;
    return `${name}: ${states[state]} from ${formatTime(begin)} to ${formatTime(end)}${label && `, ${label}`}`;
  }
  const bin = shares?.[Math.floor(((time - from) / (to - from)) * shares.length)];
  if (!bin) return name;
  return `${name} at ${formatTime(time)}: ${bin.map((share, state) => `${share}% ${states[state]}`).join(", ")}`;
}

function addLegend() {
  states.forEach((state, index) => {
    const swatch = document.createElement("i");
    swatch.style.background = COLOURS[index];
    const key = document.createElement("span");
    key.className = "key";
    key.append(swatch, state);
    document.getElementById("states").append(key);
  });
}

canvas.onwheel = (event) => {
  if (event.offsetX < NAME_WIDTH) return;
  event.preventDefault();
  // Zoom so that the time under the pointer stays where it is.
  const time = timeOf(event.offsetX);
  const factor = 1.002 ** event.deltaY;
  showRange(time - (time - left) * factor, (right - left) * factor);
};
canvas.onpointermove = (event) => {
  if (event.buttons) showRange(left - (event.movementX / plotWidth()) * (right - left), right - left);
  const row = rows[Math.floor((event.offsetY - AXIS_HEIGHT) / ROW_HEIGHT)];
  document.getElementById("pointed").textContent = row ? describe(row, timeOf(event.offsetX)) : "";
};
canvas.ondblclick = () => showRange(from, to - from);
addEventListener("resize", draw);
addLegend();
draw();
