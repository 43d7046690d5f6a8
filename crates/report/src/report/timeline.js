const { from, to, states, rows } = JSON.parse(document.getElementById("lanes").textContent);
const canvas = document.getElementById("timeline");
const pen = canvas.getContext("2d");
const PALETTE = {
  running: "#00785a", firing: "#009e73", delayed: "#56b4e9", switching: "#5b6472", stalled: "#cc79a7",
  ready: "#f0e442", preempted: "#e69f00", blocked: "#d55e00", idle: "#dde1e7",
};
const DARK = ["running", "firing", "switching", "blocked"];
const COLOURS = states.map((state) => PALETTE[state]);
const [NAMES, AXIS, ROW] = [170, 22, rows.length > 40 ? 14 : 24];
let [left, right] = [from, to];

const width = () => canvas.clientWidth - NAMES;
const xOf = (time) => NAMES + ((time - left) / (right - left)) * width();
const timeOf = (x) => left + ((x - NAMES) / width()) * (right - left);
const brief = (time) => String(Number(time.toPrecision(10)));

function fill(state, begin, end, y, height) {
  const [x0, x1] = [Math.max(xOf(begin), NAMES), Math.min(xOf(end), canvas.clientWidth)];
  if (x1 <= x0) return 0;
  pen.fillStyle = COLOURS[state];
  pen.fillRect(x0, y, x1 - x0 > 5 ? x1 - x0 - 0.6 : Math.max(x1 - x0, 0.3), height);
  return x1 - x0;
}

function drawRow({ name, spans = [], shares = [] }, top) {
  pen.fillStyle = "#1c2330";
  pen.fillText(name, 0, top + ROW / 2, NAMES - 8);
  for (const [begin, end, state, text] of spans) {
    if (fill(state, begin, end, top + 1, ROW - 2) > 7 * text.length + 8) {
      pen.fillStyle = DARK.includes(states[state]) ? "white" : "#1c2330";
      pen.fillText(text, Math.max(xOf(begin), NAMES) + 4, top + ROW / 2);
    }
  }
  const step = (to - from) / shares.length;
  shares.forEach((bin, number) => {
    let y = top + 1;
    bin.forEach((share, state) => {
      const height = (share / 100) * (ROW - 2);
      if (share) fill(state, from + number * step, from + (number + 1.5) * step, y, height);
      y += height;
    });
  });
}

function draw() {
  const height = AXIS + ROW * rows.length;
  canvas.style.height = `${height}px`;
  [canvas.width, canvas.height] = [canvas.clientWidth * devicePixelRatio, height * devicePixelRatio];
  pen.scale(devicePixelRatio, devicePixelRatio);
  [pen.font, pen.textBaseline, pen.fillStyle] = ["12px system-ui, sans-serif", "middle", "#5b6472"];
  const decade = 10 ** Math.floor(Math.log10((right - left) / 4));
  const step = decade * ([1, 2, 5].find((factor) => (right - left) / (decade * factor) < 10) ?? 10);
  for (let tick = 0; tick < 12; tick++) {
    const time = (Math.ceil(left / step) + tick) * step;
    pen.fillRect(xOf(time), 4, 1, AXIS - 4);
    pen.fillText(brief(time), xOf(time) + 4, 10);
  }
  rows.forEach((row, number) => drawRow(row, AXIS + ROW * number));
  canvas.dataset.view = `${left} ${right}`;
}

function show(begin, length) {
  length = Math.min(Math.max(length, Math.abs(to) * 1e-12), to - from);
  left = Math.min(Math.max(begin, from), to - length);
  right = left + length;
  draw();
}

function describe({ name, spans, shares }, time) {
  const span = spans?.find(([begin, end]) => begin <= time && time < end);
  if (span) return `${name}: ${states[span[2]]} from ${brief(span[0])} to ${brief(span[1])}${span[3] && `, ${span[3]}`}`;
  const bin = shares?.[Math.floor(((time - from) / (to - from)) * shares.length)];
  return bin ? `${name} at ${brief(time)}: ${bin.map((share, state) => `${share}% ${states[state]}`).join(", ")}` : name;
}

canvas.onwheel = (event) => {
  if (event.offsetX < NAMES) return;
  event.preventDefault();
  const [time, factor] = [timeOf(event.offsetX), 1.002 ** event.deltaY];
  show(time - (time - left) * factor, (right - left) * factor);
};
canvas.onpointermove = (event) => {
  if (event.buttons) show(left - (event.movementX / width()) * (right - left), right - left);
  const row = rows[Math.floor((event.offsetY - AXIS) / ROW)];
  document.getElementById("pointed").textContent = row ? describe(row, timeOf(event.offsetX)) : "";
};
canvas.ondblclick = () => show(from, to - from);
addEventListener("resize", draw);
states.forEach((state, number) => {
  const [key, swatch] = [document.createElement("span"), document.createElement("i")];
  [key.className, swatch.style.background] = ["key", COLOURS[number]];
  key.append(swatch, state);
  document.getElementById("states").append(key);
});
draw();
