"use strict";
const findings = [...document.querySelectorAll(".finding")];
const filters = [...document.querySelectorAll("nav select")];

function applyFilters() {
  for (const finding of findings) {
    finding.hidden = filters.some(({ name, value }) => value && finding.dataset[name] !== value);
  }
  const shown = findings.filter((finding) => !finding.hidden).length;
  document.querySelector("nav output").value = `${shown} of ${findings.length} shown`;
}

// Marks the step or the call and its line, and scrolls the source to it without moving the page.
function select(step) {
  const finding = step.closest(".finding");
  const pane = finding.querySelector(".source");
  const line = [...pane.querySelectorAll(".marked")].find((row) => row.dataset.place === step.dataset.place);
  finding.querySelectorAll(".current").forEach((old) => old.classList.remove("current"));
  step.classList.add("current");
  if (!line) return;
  line.classList.add("current");
  pane.scrollTop += line.getBoundingClientRect().top - pane.getBoundingClientRect().top - pane.clientHeight / 2;
}

for (const finding of findings) {
  const showFault = () => finding.open && select(finding.querySelector("button.current") ?? finding.querySelector(".fault"));
  finding.addEventListener("toggle", showFault);
  showFault();
  finding.querySelectorAll(".step, .call").forEach((step) => step.addEventListener("click", () => select(step)));
}
filters.forEach((filter) => filter.addEventListener("change", applyFilters));
if (findings.length) applyFilters();
