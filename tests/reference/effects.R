# Effective doses by MASS, adjusted contrasts by emmeans, and fractions by a quasi-binomial glm with
# sandwich: writes effects.json.

options(warn = 2)
read <- function(name) read.csv(file.path("datasets", paste0(name, ".csv")))
exact <- glm.control(epsilon = 1e-14, maxit = 100)

# Tobacco budworms killed by a pyrethroid, 20 at each dose (Collett, 1991).
worms <- data.frame(
  dose = rep(2^(0:5), 2), sex = rep(c("M", "F"), each = 6),
  dead = c(1, 4, 9, 13, 18, 20, 0, 2, 6, 10, 12, 16)
)
doses <- function(link) {
  fit <- glm(cbind(dead, 20 - dead) ~ 0 + sex + log(dose), binomial(link), worms, control = exact)
  found <- lapply(1:2, function(k) MASS::dose.p(fit, c(k, 3), c(0.5, 0.9)))
  list(log_dose = unlist(lapply(found, c)), std_error = unlist(lapply(found, attr, "SE")))
}

cohort <- read("nhefs")
fit <- glm(death ~ factor(education) + age, binomial, cohort, control = exact)
pairs <- function(adjust, df) {
  means <- emmeans::emmeans(fit, "education", df = df)
  found <- summary(emmeans::contrast(means, "revpairwise"), infer = TRUE, adjust = adjust)
  list(contrast = found$contrast, p_value = found$p.value, limits = as.matrix(found[5:6]))
}

schools <- transform(read("apistrat"), share = meals / 100)
fractions <- function(link, rows, type) {
  fit <- glm(share ~ stype + ell, quasibinomial(link), schools[rows, ], control = exact)
  list(params = coef(fit), bse = sqrt(diag(sandwich::vcovHC(fit, type))))
}

packages <- c("MASS", "emmeans", "sandwich")
jsonlite::write_json(
  list(
    versions = c(list(R = R.version.string), sapply(packages, function(p) format(packageVersion(p)))),
    worms = worms,
    doses = sapply(c("logit", "probit", "cloglog"), doses, simplify = FALSE),
    pairs = sapply(c("tukey", "holm"), pairs, df = Inf, simplify = FALSE),
    fractions = list(
      logit = fractions("logit", 1:200, "HC0"), probit = fractions("probit", 1:200, "HC0"),
      small = fractions("logit", seq(1, 200, 8), "HC3")
    )
  ),
  "tests/reference/effects.json",
  digits = 12, auto_unbox = TRUE
)
