// Draws the report's timeline. timeline.rs writes the data.
// A row has either `spans`, each [begin, end, state, label], or `shares`: for each bin of time,
// the percentage spent in each state. A state is an index into `states`.
{
  const data = JSON.parse(document.getElementById("timeline-data").textContent);
  const { from, to, states, rows } = data;
  const STATES_WITH_WHITE_TEXT = ["running", "firing", "switching", "blocked"];
  const ROW_HEIGHT = rows.length > 40 ? 14 : 24;

  const drawRow = ({ name, spans = [], shares = [] }, top) => {
    view.name(name, top + ROW_HEIGHT / 2);
    for (const [begin, end, state, label] of spans) {
      const labelColour = STATES_WITH_WHITE_TEXT.includes(states[state]) ? "white" : undefined;
      view.bar(STATE_COLOURS[states[state]], begin, end, top + 1, ROW_HEIGHT - 2, label, labelColour);
    }
    const binLength = (to - from) / shares.length;
    shares.forEach((bin, index) => {
      let y = top + 1;
      bin.forEach((share, state) => {
        const height = (share / 100) * (ROW_HEIGHT - 2);
        // Each bin overlaps the next by half, so that no seam shows between them.
        if (share) view.bar(STATE_COLOURS[states[state]], from + index * binLength, from + (index + 1.5) * binLength, y, height);
        y += height;
      });
    });
  };

  const draw = () => {
    view.begin(ROW_HEIGHT * rows.length);
    rows.forEach((row, index) => drawRow(row, TimeView.AXIS_HEIGHT + ROW_HEIGHT * index));
  };

  // What a row was doing at a time, in words.
  const describe = ({ name, spans, shares }, time) => {
    const span = spans?.find(([begin, end]) => begin <= time && time < end);
    if (span) {
      const [begin, end, state, label] = span;
      return `${name}: ${states[state]} from ${view.format(begin)} to ${view.format(end)}${label && `, ${label}`}`;
    }
    const bin = shares?.[Math.floor(((time - from) / (to - from)) * shares.length)];
    if (!bin) return name;
    return `${name} at ${view.format(time)}: ${bin.map((share, state) => `${share}% ${states[state]}`).join(", ")}`;
  };

  const view = new TimeView(document.getElementById("timeline"), data, draw, (time, y) => {
    const row = rows[Math.floor(y / ROW_HEIGHT)];
    document.getElementById("pointed").textContent = row ? describe(row, time) : "";
  });
  addLegend("states", states);
  draw();
}
