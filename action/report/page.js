"use strict";
const tools = document.getElementById("tools");
if (tools) {
  const filter = document.getElementById("filter");
  const fold = document.getElementById("fold");
  const toggles = [...tools.querySelectorAll("[data-show]")];
  const objects = [...document.querySelectorAll(".object")].map((element) => ({
    element,
    text: element.textContent.toLowerCase(),
    tags: [element.dataset.verb, element.querySelector(".conflicts") ? "conflict" : ""],
  }));
  const pressed = (button) => button.getAttribute("aria-pressed") === "true";
  const show = () => {
    const words = filter.value.toLowerCase().split(/\s+/);
    const only = toggles.filter(pressed).map((button) => button.dataset.show);
    let shown = 0;
    for (const { element, text, tags } of objects) {
      const matches = words.every((word) => text.includes(word)) && (only.length === 0 || only.some((tag) => tags.includes(tag)));
      element.hidden = !matches;
      shown += matches;
    }
    document.getElementById("shown").textContent = shown < objects.length ? `${shown} of ${objects.length} entries match.` : "";
  };
  filter.addEventListener("input", show);
  for (const button of toggles) {
    button.addEventListener("click", () => {
      button.setAttribute("aria-pressed", !pressed(button));
      show();
    });
  }
  let expanded = false;
  fold.addEventListener("click", () => {
    expanded = !expanded;
    for (const { element } of objects) element.open = expanded;
    fold.textContent = expanded ? "Collapse all" : "Expand all";
  });
  tools.hidden = false;
}
