// Runs on each page of Formgrader's, after that page's own scripts and before it fills its table.
document.addEventListener("DOMContentLoaded", () => {
  const explain = (title, text) => () => createModal("explained-modal", title, $("<p/>").text(text));
  const notice = (text) => $("<div class='alert alert-info'/>").text(text).insertAfter("ol.breadcrumb");

  function after(view, more) {
    const render = view.prototype.render;
    view.prototype.render = function () {
      render.call(this);
      more(this);
    };
  }

  // nbgrader gives the reason in its log, among lines for its developers and above a traceback.
  const showLog = createLogModal;
  createLogModal = (id, title, message, log, error) => {
    const lines = (log || "").split("\n").filter((line) => !/^\[DEBUG\]|Writing 0 bytes|post-convert hook/.test(line));
    const isExplained = /(ExchangeError|NbGraderException): [^\n]*\s*$/.test(error || "");
    const kept = lines.filter((line) => /^\[WARNING\] (check: )?(held back|left out)/.test(line));
    if (id === "success-modal" && kept.length) {
      const text = kept.map((line) => line.replace(/^\[WARNING\] (check: )?/, "")).join("\n");
      return showLog("held-modal", "Some feedback stays here", "Any other feedback is done. These get none yet:", text);
    }
    return showLog(id, title, message, lines.join("\n").trim(), isExplained && log ? undefined : error);
  };

  if (window.createAssignmentModal) {
    AssignmentUI.prototype.openModal = explain(
      "Due dates are in policy.toml",
      "Put the date under [due] in policy.toml, in the course folder. A date entered here would be overwritten.",
    );
    createAssignmentModal = explain(
      "An assignment is a lesson",
      "To add one, run `grader new` or `grader copy`, and then `grader build`. One added here could not be graded.",
    );
    // Formgrader's links to folders lack the server's base address.
    after(AssignmentUI, (row) => {
      row.$el.find("a[href^='/tree/']").attr("href", (_, href) => `${base_url}/lab${href}`);
    });
  } else if (window.createStudentModal) {
    createStudentModal = explain(
      "Students come from the roster",
      "Give the class list with `grader roster FILE`. This page lists those who have handed something in.",
    );
    after(StudentUI, (row) => {
      if (!row.model.get("last_name") && !row.model.get("first_name")) {
        row.$name.attr("data-order", row.model.id).find("a").text(row.model.id);
      }
    });
  }

  if (window.SubmissionUI) {
    showCourseState();
  } else if (!window.createAssignmentModal) {
    notice("Scores on this page are before late penalties and adjustments. `grader export` has the grades.");
  }

  function showCourseState() {
    let state = {};
    const load = () =>
      $.getJSON(`${base_url}/formgrader/api/course_state/${encodeURIComponent(assignment_id)}`)
        .done((found) => {
          state = found;
          views.forEach((row) => row.render());
        })
        .fail((reply) => notice(`Penalties and doubts are not shown. ${reply.responseJSON?.error ?? ""}`));
    load();
    $(document).on("shown.bs.modal", load);

    after(SubmissionUI, (row) => {
      const own = Object.hasOwn(state, row.model.id) ? state[row.model.id] : undefined;
      if (!row.model.get("last_name") && !row.model.get("first_name")) {
        const name = own?.name ?? row.model.id;
        row.$student_name.attr("data-order", name).find("a").addBack().last().text(name);
      }
      if (!own || !row.model.get("autograded")) return;
      if (own.failure) row.$status.empty().append($("<span class='label label-danger'/>").text("not graded"));
      if (own.doubts.length) row.$status.append(" ", $("<span class='label label-warning'/>").text("in doubt"));
      own.doubts.forEach((says) => row.$status.append($("<div class='small text-muted'/>").text(says)));
      const total = own.total === null ? "–" : roundToPrecision(own.total, 2);
      row.$score.text(`${total} / ${roundToPrecision(row.model.get("max_score"), 2)}`);
      if (own.penalty) row.$score.append($("<div class='small text-muted'/>").text(`late: −${own.penalty}`));
    });

    // nbgrader has no file of a hand-in that could not be read, and would only say that it finds none.
    for (const button of ["autograde", "generate_feedback"]) {
      const press = SubmissionUI.prototype[button];
      SubmissionUI.prototype[button] = function () {
        const cause = this.model.get("autograded") && state[this.model.id]?.failure;
        if (!cause) return press.call(this);
        const advice = "Grade a readable file with `grader grade`. Or accept the doubt, and `grader feedback` says why.";
        return explain("This hand-in was not graded", `The cause: ${cause}. ${advice}`)();
      };
    }
  }
});
