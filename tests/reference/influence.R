# Diagnostics by row, and generalised variance-inflation factors.
source("tests/reference/common.R")

tight <- glm.control(epsilon = 1e-14, maxit = 100)
read <- function(name) read.csv(file.path("datasets", paste0(name, ".csv")))

# glm keeps the weights of its last step but one, so it is started again from its own answer.
settled <- function(fit) update(fit, start = coef(fit))

by_row <- function(fit) {
  lapply(list(
    fitted = fitted(fit), residual = residuals(fit, "response"),
    pearson_residual = residuals(fit, "pearson"), deviance_residual = residuals(fit, "deviance"),
    standardized_residual = rstandard(fit), studentized_residual = rstudent(fit),
    leverage = hatvalues(fit), cooks_distance = cooks.distance(fit),
    dfbeta = dfbeta(fit), dfbetas = dfbetas(fit)
  ), function(values) signif(unname(values), 10))
}

gvif <- function(fit) list(gvif = unname(as.matrix(car::vif(fit))[, 1]))

births <- settled(glm(low ~ factor(race) + lwt + smoke, binomial, read("birthwt"), control = tight))
esoph <- read("esoph")
counts <- settled(glm(cbind(ncases, ncontrols) ~ alcgp + tobgp, binomial, esoph, control = tight))
infert <- read("infert")
matched <- clogit(case ~ spontaneous + induced + strata(stratum), infert, method = "breslow",
                  eps = 1e-11)
changes <- residuals(matched, "dfbeta", collapse = infert$stratum)

write_cases("influence", c("survival", "car"), list(
  with_answers(new_case("birthwt", "birthwt", "logit", "low ~ C(race) + lwt + smoke"),
               by_row(births), gvif(births)),
  with_answers(new_case("esoph", "esoph", "logit", "ncases ~ alcgp + tobgp", trials = "n",
                        derive = list(n = "ncases + ncontrols")),
               by_row(counts), gvif(counts)),
  # With one case in each set, Breslow's likelihood is the exact one.
  with_answers(new_case("infert", "infert", "clogit", "case ~ spontaneous + induced",
                        groups = "stratum"),
               list(residual = signif(unname(residuals(matched, "martingale")), 10),
                    dfbeta = signif(unname(changes[as.character(infert$stratum), ]), 10)))
))
