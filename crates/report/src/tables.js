// Lets the reader sort each table by a click on a heading, and filter a long one by typing.
{
  const FEWEST_ROWS_TO_FILTER = 12;
  const SECONDS_IN = { ns: 1e-9, "µs": 1e-6, ms: 1e-3 };

  // The number that a cell begins with, with its unit of time applied. NaN for other text.
  const numberIn = (text) => {
    const [first, unit] = text.trim().split(" ");
    return first === "" ? NaN : Number(first.replace(/%$/, "")) * (SECONDS_IN[unit] ?? 1);
  };

  // Numbers come before text in both directions, so that empty cells stay at the end.
  const compare = (a, b, direction) => {
    const [x, y] = [numberIn(a), numberIn(b)];
    if (isNaN(x) !== isNaN(y)) return isNaN(x) ? 1 : -1;
    return direction * (isNaN(x) ? a.localeCompare(b, "en", { numeric: true }) : x - y);
  };

  for (const frame of document.querySelectorAll(".table")) {
    const body = frame.querySelector("tbody");
    const headings = [...frame.querySelectorAll("th")];
    headings.forEach((heading, column) => {
      heading.onclick = () => {
        const isRising = heading.ariaSort !== "ascending";
        for (const other of headings) other.ariaSort = null;
        heading.ariaSort = isRising ? "ascending" : "descending";
        const text = (row) => row.cells[column].textContent;
        body.append(...[...body.rows].sort((a, b) => compare(text(a), text(b), isRising ? 1 : -1)));
      };
    });
    if (body.rows.length < FEWEST_ROWS_TO_FILTER) continue;
    const filter = document.createElement("input");
    Object.assign(filter, { type: "search", placeholder: `Filter ${body.rows.length} rows` });
    filter.oninput = () => {
      const words = filter.value.toLowerCase().split(" ");
      for (const row of body.rows) {
        const text = [...row.cells].map((cell) => cell.textContent.toLowerCase()).join(" ");
        row.hidden = !words.every((word) => text.includes(word));
      }
    };
    frame.prepend(filter);
  }
}
