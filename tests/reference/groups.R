# Random intercepts by lme4 and ordinal, and estimating equations by geepack: writes groups.json.

read <- function(name) read.csv(file.path("datasets", paste0(name, ".csv")))
children <- transform(read("bacteria"), y = 1 * (y == "y"), visit = match(week, sort(unique(week))))
schools <- transform(read("apiclus1"), awards = 1 * (awards == "Yes"))
cancer <- transform(read("esoph"), n = ncases + ncontrols, heavy = 1 * (alcgp == "120+"))
# Approval of a prime minister in two surveys of 1,600 people (Agresti, 2002, table 10.1).
answers <- c(rep(c(1, 1), 794), rep(c(1, 0), 150), rep(c(0, 1), 86), rep(c(0, 0), 570))
pairs <- data.frame(approves = answers, later = c(0, 1), person = rep(1:1600, each = 2))

mixed <- function(formula, data, nodes = 25, profile = FALSE, link = "logit") {
  control <- lme4::glmerControl("bobyqa", optCtrl = list(rhoend = 1e-9))
  fit <- suppressMessages(lme4::glmer(formula, data, binomial(link), control, nAGQ = nodes))
  list(
    params = unname(lme4::fixef(fit)), bse = unname(sqrt(diag(as.matrix(vcov(fit))))),
    sd = unname(lme4::getME(fit, "theta")), loglik = c(logLik(fit)),
    effects = head(lme4::ranef(fit)[[1]][, 1], 5), fitted = unname(head(fitted(fit), 5)),
    limits = if (profile) c(suppressMessages(confint(fit, 1))) else NA
  )
}

equations <- function(formula, data, id, structure, waves = NULL, family = binomial()) {
  data$id <- as.integer(factor(data[[id]]))
  data$waves <- if (is.null(waves)) ave(data$id, data$id, FUN = seq_along) else data[[waves]]
  fit <- geepack::geeglm(
    formula, family, data[order(data$id, data$waves), ], id = id, waves = waves,
    corstr = structure, control = geepack::geese.control(1e-10, 100)
  )
  list(params = unname(coef(fit)), bse = unname(sqrt(diag(vcov(fit)))), correlation = unname(fit$geese$alpha))
}

# Bands of the share of English learners give an ordinal response.
schools$band <- factor(findInterval(schools$ell, c(15, 25, 40)))
ordinal <- function(formula, data) {
  control <- ordinal::clmm.control(gradTol = 1e-9, grtol = 1e-9, method = "ucminf")
  fit <- ordinal::clmm(formula, data = data, nAGQ = 25, control = control)
  order <- c(names(fit$beta), names(fit$alpha))
  list(
    params = unname(coef(fit)[order]), bse = unname(sqrt(diag(vcov(fit)))[order]),
    sd = c(fit$ST[[1]]), loglik = c(logLik(fit)), effects = head(ordinal::ranef(fit)[[1]][, 1], 5)
  )
}

found <- list(
  probit = mixed(y ~ trt + week + (1 | ID), children, link = "probit"),
  cloglog = mixed(y ~ trt + week + (1 | ID), children, link = "cloglog"),
  ordinal = ordinal(band ~ I(meals / 10) + (1 | dnum), schools),
  gee_probit = equations(y ~ trt + week, children, "ID", "exchangeable", family = binomial("probit")),
  gee_cloglog = equations(y ~ trt + week, children, "ID", "ar1", "visit", binomial("cloglog")),
  gee_log = equations(y ~ trt + week, children, "ID", "exchangeable", family = poisson()),
  children = mixed(y ~ trt + week + (1 | ID), children, profile = TRUE),
  schools = mixed(awards ~ I(meals / 10) + (1 | dnum), schools),
  counts = mixed(cbind(ncases, ncontrols) ~ heavy + (1 | agegp), cancer),
  survey = mixed(highbp ~ I(zinc / 10) + (1 | stratid), read("nhanes2")),
  offset = mixed(y ~ trt + offset(visit) + (1 | ID), children),
  pairs = mixed(approves ~ later + (1 | person), pairs),
  pairs_100 = mixed(approves ~ later + (1 | person), pairs, nodes = 100),
  exchangeable = equations(y ~ trt + week, children, "ID", "exchangeable"),
  ar1 = equations(y ~ trt + week, children, "ID", "ar1", "visit"),
  uneven = equations(awards ~ I(meals / 10), schools, "dnum", "exchangeable")
)
found$versions <- sapply(c("lme4", "ordinal", "geepack"), function(name) format(packageVersion(name)))
jsonlite::write_json(found, "tests/reference/groups.json", digits = 10, auto_unbox = TRUE, pretty = TRUE)
