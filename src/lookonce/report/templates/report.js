const { counts, images, conf } = JSON.parse(document.getElementById("counts").textContent);
const element = (id) => document.getElementById(id);
const slider = element("conf");
const choice = element("class");
const percent = (share) => (Number.isNaN(share) ? "-" : `${(100 * share).toFixed(1)}%`);

function figuresAt(step) {
  let objects = 0;
  let truePositives = 0;
  let falsePositives = 0;
  for (const [count, , right, wrong] of choice.value ? [counts[choice.value]] : counts) {
    objects += count;
    truePositives += right[step];
    falsePositives += wrong[step];
  }
  return {
    precision: truePositives / (truePositives + falsePositives),
    recall: truePositives / objects,
    falsePositivesPerImage: falsePositives / images,
  };
}

function showThreshold() {
  const { precision, recall, falsePositivesPerImage } = figuresAt(slider.value);
  element("conf-value").textContent = (slider.value / 100).toFixed(2);
  element("precision").textContent = percent(precision);
  element("recall").textContent = percent(recall);
  element("false-positives").textContent = falsePositivesPerImage.toFixed(2);
  for (const end of ["x1", "x2"]) element("marker").setAttribute(end, 44 + 3.06 * slider.value);
}

function showClass() {
  slider.value = Math.round(100 * (choice.value ? counts[choice.value][1] : conf));
  const steps = Array.from({ length: 100 }, (_, step) => figuresAt(step));
  ["precision", "recall"].forEach((name, index) => {
    const points = steps.flatMap((at, step) => (Number.isNaN(at[name]) ? [] : [44 + 3.06 * step, 200 - 190 * at[name]]));
    document.querySelectorAll("#balance polyline")[index].setAttribute("points", points.join(" "));
  });
  document.querySelectorAll("#curves g:not(.strong)").forEach((line, index) => {
    line.classList.toggle("chosen", String(index) === choice.value);
  });
  showThreshold();
}

const marker = document.querySelector("#balance svg").appendChild(document.querySelector("#balance line").cloneNode());
for (const [name, value] of Object.entries({ id: "marker", class: "marker", y1: 10, y2: 200 })) marker.setAttribute(name, value);
slider.addEventListener("input", showThreshold);
choice.addEventListener("change", showClass);
showClass();

document.querySelectorAll("#class-table th button").forEach((button, column) => {
  let direction = -1;
  button.addEventListener("click", () => {
    const body = document.querySelector("#class-table tbody");
    const text = (row) => row.cells[column].firstChild.textContent;
    const number = (row) => parseFloat(text(row).replaceAll(",", "")) || 0;
    direction = -direction;
    const compare = (a, b) => direction * (column ? number(a) - number(b) : text(a).localeCompare(text(b)));
    body.append(...[...body.rows].sort(compare));
  });
});
