// The B-scan viewer, and its link to the map on the fundus.
(() => {
  const canvas = document.getElementById("bscan");
  const pen = canvas.getContext("2d");
  const slider = document.getElementById("slider");
  const fundus = document.getElementById("fundus");
  const layer = document.getElementById("layer");
  const toggles = [...document.querySelectorAll("[data-surface]")];
  const fluidToggle = document.getElementById("fluid");
  const placed = fundus?.dataset.placed === "1";
  let hidden = false;

  async function load(url) {
    const image = new Image();
    image.src = url;
    await image.decode();
    return image;
  }

  function drawSurface(bscan, surface, unsure) {
    pen.strokeStyle = data.colours[surface];
    pen.setLineDash(unsure ? [3, 6] : []);
    pen.beginPath();
    let joined = false;
    for (let column = 0; column < data.columns; column++) {
      const point = pointOf(bscan, surface, column);
      const place = point && [((column + 0.5) * canvas.width) / data.columns, (point.row * canvas.height) / data.depth];
      if (point && joined) pen.lineTo(...place);
      else if (point) pen.moveTo(...place);
      joined = point !== null && point.unsure === unsure;
    }
    pen.stroke();
  }

  function drawScaleBars() {
    const across = (200 * canvas.width) / data.widthUm;
    const down = (200 * canvas.height) / (data.depth * data.rowUm);
    pen.fillStyle = "#fff";
    pen.fillRect(20, canvas.height - 20, across, 3);
    pen.fillRect(20, canvas.height - 20 - down, 3, down);
    pen.font = "18px system-ui, sans-serif";
    pen.fillText("200 µm", 30, canvas.height - 28);
  }

  function lineOf(bscan) {
    const y = (1000 * (bscan + 0.5)) / bscanCount;
    return placed ? data.lines[bscan] : [[0, y], [1000, y]];
  }

  function pathOf(bscan) {
    const [start, end] = lineOf(bscan);
    if (!placed || bscan < bscanCount - data.circles) return `M${start}L${end}`;
    const radius = Math.hypot(start[0] - end[0], start[1] - end[1]);
    const opposite = [2 * end[0] - start[0], 2 * end[1] - start[1]];
    return `M${start}A${radius},${radius} 0 0 1 ${opposite}A${radius},${radius} 0 0 1 ${start}`;
  }

  async function draw() {
    const bscan = Number(slider.value);
    document.getElementById("position").value = bscanCount > 1 ? `${bscan} of 0–${bscanCount - 1}` : "";
    const remarks = [...data.flags[bscan], ...(data.severe[bscan] ? ["severe branch"] : [])];
    document.getElementById("remarks").textContent = remarks.join(", ");
    document.getElementById("place")?.setAttribute("d", pathOf(bscan));
    const [image, fluid] = await Promise.all([load(data.images[bscan]), data.fluid[bscan] && load(data.fluid[bscan])]);
    if (bscan !== Number(slider.value)) return;
    pen.drawImage(image, 0, 0, canvas.width, canvas.height);
    if (data.rowUm) drawScaleBars();
    if (hidden) return;
    if (fluid && fluidToggle.checked) {
      pen.globalAlpha = 0.45;
      pen.drawImage(fluid, 0, 0, canvas.width, canvas.height);
      pen.globalAlpha = 1;
    }
    pen.lineWidth = 1.5;
    toggles.forEach((toggle, surface) => {
      if (toggle.checked) [false, true].forEach((unsure) => drawSurface(bscan, surface, unsure));
    });
  }

  function show(bscan) {
    slider.value = bscan;
    draw();
  }

  function showLayer() {
    for (const part of document.querySelectorAll("[data-layer]")) part.classList.toggle("off", part.dataset.layer !== layer.value);
  }

  function showNearest(event) {
    const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(fundus.getScreenCTM().inverse());
    const distances = Array.from({ length: Math.max(bscanCount - data.circles, 1) }, (_, bscan) => {
      const [[x0, y0], [x1, y1]] = lineOf(bscan);
      return Math.abs((x1 - x0) * (y - y0) - (y1 - y0) * (x - x0));
    });
    show(distances.indexOf(Math.min(...distances)));
  }

  for (const input of [slider, fluidToggle, ...toggles]) input.addEventListener("input", draw);
  for (const button of document.querySelectorAll("[data-bscan]")) {
    button.addEventListener("click", () => {
      show(button.dataset.bscan);
      canvas.scrollIntoView({ block: "nearest" });
    });
  }
  document.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("select, #solid")) return;
    const step = event.target === slider ? 0 : { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (event.key === "h" || event.key === "H") hidden = !hidden;
    show(Number(slider.value) + (step ?? 0));
  });
  fundus?.addEventListener("pointerdown", showNearest);
  fundus?.addEventListener("pointermove", (event) => event.buttons && showNearest(event));
  layer?.addEventListener("change", showLayer);
  if (layer) showLayer();
  show(data.start);
})();
