"use strict";

for (const button of document.querySelectorAll("[data-confirm]")) {
  button.addEventListener("click", (event) => {
    if (!confirm(button.dataset.confirm)) event.preventDefault();
  });
}

const form = document.getElementById("review");
if (form) {
  const questions = [...form.querySelectorAll("fieldset")];
  let current = 0;
  let sent = false;

  const mark = (index) => {
    current = Math.min(Math.max(index, 0), questions.length - 1);
    questions.forEach((each, place) => each.classList.toggle("current", place === current));
    for (const figure of form.querySelectorAll("figure[data-for]")) {
      figure.hidden = figure.dataset.for !== questions[current].dataset.question;
    }
  };
  const press = (key) => form.querySelector(`button[data-key="${CSS.escape(key)}" i]`)?.click();
  // A key that was meant for the last case must not answer one that is not on the screen yet.
  const shown = () => [...form.querySelectorAll("figure img")].every((each) => each.complete && each.naturalWidth);

  questions.forEach((each, place) => each.addEventListener("click", () => mark(place)));
  form.addEventListener("submit", (event) => {
    if (sent) event.preventDefault();
    sent = true;
  });
  addEventListener("pageshow", () => (sent = false));
  document.addEventListener("keydown", (event) => {
    const onControl = event.key === "Enter" && event.target.closest("a, button");
    if (event.ctrlKey || event.metaKey || event.altKey || onControl) return;
    const choice = /^[1-9]$/.test(event.key) && questions[current].querySelectorAll("input")[event.key - 1];
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (choice || step || event.key === "Enter") event.preventDefault();
    if (event.repeat || sent) return;
    if (step) return mark(current + step);
    if ((choice || event.key === "Enter") && !shown()) return;
    if (!choice) return press(event.key);
    choice.checked = true;
    if (current === questions.length - 1) press("Enter");
    else mark(current + 1);
  });
  mark(0);
}
