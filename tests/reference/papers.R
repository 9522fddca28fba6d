# A paper's tables: Table 1, trends, splines, subgroups and interaction. Writes papers.json.

source("tests/reference/common.R")
suppressPackageStartupMessages(library(survey))
options(warn = 0) # glm warns of weights that are no whole numbers.

answer <- function(name, ...) list(name = name, expect = list(...))
TIGHT <- glm.control(1e-13, 100)

adults <- read.csv("datasets/nhanes2.csv")
adults$quartile <- cut(adults$zinc, quantile(adults$zinc, na.rm = TRUE), labels = FALSE, include.lowest = TRUE)
# svyranktest gives tied values a rank that depends on the order of the rows. This is their midrank.
weight <- tapply(adults$finalwgt, adults$zinc, sum)
adults$midrank <- as.numeric((cumsum(weight) - weight / 2)[as.character(adults$zinc)])
design <- svydesign(~psuid, strata = ~stratid, weights = ~finalwgt, nest = TRUE, data = adults)
measured <- subset(design, !is.na(zinc))
df <- degf(design)
groups <- list(measured, subset(measured, highbp == 0), subset(measured, highbp == 1))
rao_scott <- svychisq(~race + highbp, design)

survey_table <- answer(
  "survey",
  mean = sapply(groups, function(d) coef(svymean(~zinc, d))[[1]]),
  sd = sapply(groups, function(d) sqrt(coef(svyvar(~zinc, d))[[1]])),
  quartiles = t(sapply(groups, function(d) unname(coef(svyquantile(~zinc, d, c(0.5, 0.25, 0.75)))))),
  percent = unname(100 * coef(svymean(~factor(race), subset(design, highbp == 1)))),
  # survey takes one degree of freedom fewer for these two, so their statistics are referred anew.
  p_mean = 2 * pt(-abs(svyttest(zinc ~ highbp, measured)$statistic[[1]]), df),
  p_rank = 2 * pt(-abs(svyttest(midrank ~ highbp, measured)$statistic[[1]]), df),
  p_share = rao_scott$p.value[[1]],
  p_trend = coef(summary(svyglm(highbp ~ quartile + factor(race), measured, family = quasibinomial(), control = TIGHT), df.resid = df))["quartile", 4]
)

births <- read.csv("datasets/birthwt.csv")
plain_table <- answer(
  "plain",
  p_two = t.test(lwt ~ smoke, births)$p.value,
  p_three = oneway.test(lwt ~ race, births)$p.value,
  p_rank = kruskal.test(age ~ race, births)$p.value,
  p_share = chisq.test(table(births$smoke, births$race))$p.value,
  p_exact = fisher.test(table(births$ht, births$smoke))$p.value,
  p_sparse = fisher.test(table(births$ht, births$race))$p.value
)

cohort <- transform(read.csv("datasets/nhefs.csv"), heavy = 1 * (smokeintensity > 20))
spline <- function(knots, data) {
  places <- attr(rms::rcs(data$wt71, knots), "parms")
  basis <- Hmisc::rcspline.eval(data$wt71, places, inclx = TRUE)
  fit <- glm(death ~ basis + age, binomial, data, control = TIGHT)
  answer(paste0("rcs_", knots, "_", nrow(data)), knots = places, params = unname(coef(fit)))
}

cohort$exercise <- factor(cohort$exercise)
base <- glm(death ~ heavy + exercise + sex + age, binomial, cohort, control = TIGHT)
crossed <- update(base, . ~ . + heavy:exercise)
within <- summary(emmeans::contrast(emmeans::emmeans(crossed, ~heavy | exercise), "revpairwise"))
subgroups <- answer("subgroups", estimate = within$estimate, error = within$SE,
                    p_interaction = anova(base, crossed, test = "LRT")[2, 5])

both <- update(base, . ~ . + heavy:sex)
named <- setNames(coef(both), c("b0", "a", "e1", "e2", "b", "age", "ab"))
delta <- function(text) unname(unlist(car::deltaMethod(named, text, vcov(both))[1:2]))
excess <- "(exp(a + b + ab) - exp(a) - exp(b) + 1)"
risk <- function(beta, ...) mean(plogis(model.matrix(formula(both), modifyList(cohort, list(...))) %*% beta))
by_risks <- function(measure) {
  slope <- numDeriv::grad(measure, coef(both))
  c(measure(coef(both)), sqrt(drop(slope %*% vcov(both) %*% slope)))
}
interaction <- answer(
  "interaction", reri = delta(excess), ap = delta(paste(excess, "/ exp(a + b + ab)")),
  risk_reri = by_risks(function(beta) {
    cell <- function(a, b) risk(beta, heavy = rep(a, nrow(cohort)), sex = rep(b, nrow(cohort)))
    (cell(1, 1) - cell(1, 0) - cell(0, 1)) / cell(0, 0) + 1
  }),
  per_decade = by_risks(function(beta) risk(beta, age = cohort$age + 10) - risk(beta))
)

write_cases("papers", c("survey", "rms", "emmeans", "car", "numDeriv"), list(
  survey_table, plain_table, spline(3, cohort), spline(5, cohort), spline(7, cohort),
  spline(4, head(cohort, 90)), subgroups, interaction
))
