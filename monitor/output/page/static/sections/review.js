// The cases that await review, what the budget buys, and how well the guide agrees with reviewers.

function drawReview({ report, time }) {
  const { review = {}, activity } = report;
  byId("review").hidden = !(review.per_day || review.guide || activity.opinion_pairs);
  if (byId("review").hidden) return;
  const { guide, plan = [], per_day: perDay, oldest_waiting: oldest } = review;
  const margin = (row) => (row.margin === null ? "unknown" : `±${figure(row.margin)}`);
  const isBudget = (row) => row.reviews === 7 * perDay;
  const columns = [
    ["Reviews a day", (row) => count(row.reviews / 7), "text"],
    [`A week's ${plan[0]?.metric}, 95%`, margin],
  ];
  const facts = [
    perDay &&
      fact(
        "Waiting for review",
        count(review.waiting),
        oldest && `the oldest for ${duration(time - secondsOf(oldest))}`,
      ),
    perDay && fact("Budget", `${count(perDay)} a day`),
    guide &&
      fact(
        "Guide agrees with reviewers",
        figure(guide.agreement),
        `95%: ${interval(guide.agreement_interval)}, in ${countOf(guide.reviews, "review")}`,
      ),
    activity.opinion_pairs > 0 && [
      fact(
        "Two reviewers agree",
        figure(activity.reviewer_agreement),
        `in ${count(activity.opinion_pairs)} pairs of opinions`,
      ),
      fact("Tied cases", count(activity.tied_cases), "each waits for one more opinion"),
    ],
  ];
  fill(
    "review-facts",
    make("div.facts", facts),
    plan.length > 0 && [
      listTable(columns, plan, isBudget),
      note("The intervals are forecasts, from the last week's scores and the reviews so far."),
    ],
    perDay && note("Get the cases with ", code("evalmon review --out cases.csv"), "."),
  );
}
