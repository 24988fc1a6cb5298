{
  const byId = (id) => document.getElementById(id);
  const { episodes, worlds } = JSON.parse(byId("data").textContent);
  const [systemPicker, episodePicker, besidePicker, slider] = ["system", "episode", "beside", "slider"].map(byId);
  let panes = [];

  function fill(picker, options) {
    picker.replaceChildren(...options.map(([value, text]) => new Option(text, value)));
  }

  const find = (id) => episodes.find((episode) => episode.id === id);

  function chooseSystem() {
    const before = find(episodePicker.value);
    const own = episodes.filter((episode) => episode.system === systemPicker.value);
    own.sort((one, other) => one.place.localeCompare(other.place, "en", { numeric: true }));
    fill(episodePicker, own.map((episode) => [episode.id, `${episode.place}: ${episode.outcome}`]));
    episodePicker.value = (own.find((episode) => episode.unit === before?.unit) ?? own[0]).id;
    chooseEpisode();
  }

  function chooseEpisode() {
    const chosen = find(episodePicker.value), before = find(besidePicker.value);
    const others = episodes.filter((episode) => episode.unit === chosen.unit && episode !== chosen);
    fill(besidePicker, [["", "Nothing"], ...others.map((other) => [other.id, `${other.system}: ${other.outcome}`])]);
    besidePicker.value = others.find((other) => other.system === before?.system)?.id ?? "";
    slider.value = 1;
    layOut();
  }

  function layOut() {
    panes = [episodePicker.value, besidePicker.value].filter(Boolean).map(find).map(makePane);
    byId("panes").replaceChildren(...panes.map((pane) => pane.node));
    slider.max = Math.max(...panes.map((pane) => pane.episode.steps.length)) + 1;
    const marked = viewers[panes[0].episode.task].marked;
    byId("last-error").textContent = `◀ ${marked}`;
    byId("next-error").textContent = `${marked} ▶`;
    show();
  }

  function makePane(episode) {
    const node = byId("pane").content.firstElementChild.cloneNode(true);
    const part = (selector) => node.querySelector(selector);
    part("h3").textContent = episode.system;
    part(".outcome").textContent = `${episode.outcome} Episode ${episode.id.slice(0, 10)}.`;
    for (const [className, textContent] of Object.entries(viewers[episode.task].key)) {
      part(".key").append(Object.assign(document.createElement("li"), { className, textContent }));
    }
    const timeline = part(".timeline"), length = episode.steps.length + 1;
    const marks = episode.steps.map((step, at) => (step[0] ? `M${at} 0h1v1h-1z` : "")).join("");
    timeline.setAttribute("viewBox", `0 0 ${length} 1`);
    timeline.append(svgNode("path", { class: "marked", d: marks }), svgNode("path", { class: "now" }));
    timeline.addEventListener("click", (event) => {
      const box = timeline.getBoundingClientRect();
      go(Math.ceil(((event.clientX - box.left) / box.width) * length));
    });
    return { episode, node, part };
  }

  function show() {
    const t = Number(slider.value), last = Number(slider.max);
    byId("counter").textContent = t < last ? `Step ${t} of ${last - 1}` : "The end";
    for (const { episode, part } of panes) {
      const done = Math.min(t - 1, episode.steps.length), step = episode.steps[done];
      part(".verdict").textContent = step ? `Step ${t}. ${episode.verdicts[step[1]]}` : episode.outcome;
      part(".verdict").classList.toggle("error", Boolean(step?.[0]));
      part(".now").setAttribute("d", `M${done + 0.5} 0v1`);
      part(".drawing").replaceChildren(...viewers[episode.task].draw(worlds[episode.world], episode, done));
      showExchange(episode, viewers[episode.task].callsAt(episode, done), part);
    }
  }

  function showExchange(episode, [split, t], part) {
    let messages = [], prompt = null;
    const replies = [], thoughts = [];
    for (const [callSplit, callT, keep, tail, reply, reasoning] of episode.calls) {
      messages = messages.slice(0, keep).concat(tail);
      if (callSplit !== split || callT !== t) continue;
      prompt = messages;
      replies.push(reply ?? "(no reply)");
      if (reasoning) thoughts.push(reasoning);
    }
    part(".exchange").hidden = !prompt;
    if (!prompt) return;
    const nextTry = "\n\n(asked again)\n\n";
    part(".turn").textContent = prompt.at(-1).content;
    part(".reply").textContent = replies.join(nextTry);
    part(".thinking").hidden = !thoughts.length;
    part(".thinking pre").textContent = thoughts.join(nextTry);
    part(".history pre").textContent = prompt.map(({ role, content }) => `[${role}]\n${content}`).join("\n\n");
  }

  function go(t) {
    slider.value = t;
    show();
  }

  function goToMarked(direction) {
    for (let t = Number(slider.value) + direction; t >= 1 && t < slider.max; t += direction) {
      if (panes.some((pane) => pane.episode.steps[t - 1]?.[0])) return go(t);
    }
  }

  if (episodes.length) {
    const actions = {
      back: ["arrowleft", () => go(Number(slider.value) - 1)],
      forward: ["arrowright", () => go(Number(slider.value) + 1)],
      "last-error": ["p", () => goToMarked(-1)],
      "next-error": ["n", () => goToMarked(1)],
    };
    for (const [id, [key, act]] of Object.entries(actions)) {
      byId(id).addEventListener("click", act);
      document.addEventListener("keydown", (event) => {
        if (event.key.toLowerCase() !== key || event.ctrlKey || event.metaKey || event.altKey) return;
        event.preventDefault();
        act();
      });
    }
    systemPicker.addEventListener("change", chooseSystem);
    episodePicker.addEventListener("change", chooseEpisode);
    besidePicker.addEventListener("change", layOut);
    slider.addEventListener("input", show);
    fill(systemPicker, [...new Set(episodes.map((episode) => episode.system))].map((system) => [system, system]));
    chooseSystem();
  }
}
