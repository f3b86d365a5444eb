const chart = document.getElementById("threshold");
if (chart) {
  const curve = JSON.parse(chart.dataset.curve);
  const cursor = document.getElementById("cursor");
  let shown = -1;
  const read = (index) => {
    shown = Math.max(0, Math.min(curve.length - 1, index));
    const [threshold, f1, label] = curve[shown];
    for (const name of ["x1", "x2"]) cursor.setAttribute(name, 50 + 400 * threshold);
    cursor.setAttribute("visibility", "visible");
    document.getElementById("readout").textContent = `F1 ${f1.toFixed(1)} at ${label}`;
  };
  const point = (event) => {
    const box = chart.querySelector("svg").getBoundingClientRect();
    const wanted = (((event.clientX - box.left) / box.width) * 470 - 50) / 400;
    const distances = curve.map(([threshold]) => Math.abs(threshold - wanted));
    read(distances.indexOf(Math.min(...distances)));
  };
  for (const name of ["pointerdown", "pointermove"]) chart.addEventListener(name, point);
  chart.addEventListener("keydown", (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!step) return;
    event.preventDefault();
    read(shown + step * (event.shiftKey ? 10 : 1));
    document.getElementById("readout").scrollIntoView({ block: "nearest" });
  });
}
